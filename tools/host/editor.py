"""ComfyUI's real editor, in headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from .server import Server

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Workflow.ShowMissingModelsWarning": False,
    "Comfy.Minimap.Visible": False,
    "Comfy.Graph.CanvasInfo": False,
    "LiteGraph.Canvas.MinFontSizeForLOD": 0,
}
FIT_TO_WINDOW = """() => {
  const [x, y] = [80, 150]  // clear of the toolbars
  const extent = i => Math.max(...app.graph.groups.map(g => g.pos[i] + g.size[i]))
  const [width, height] = [extent(0), extent(1)]
  const scale = Math.min(1, (innerWidth - x - 20) / width, (innerHeight - y - 70) / height)
  Object.assign(app.canvas.ds, { scale, offset: [x / scale, y / scale] })
  app.canvas.draw(true, true)
  return { x: x - 10, y: y - 10, width: width * scale + 20, height: height * scale + 20 }
}"""


@dataclass(frozen=True)
class Editor:
    page: Page

    def load(self, workflow: dict[str, Any]) -> None:
        self.page.evaluate("async workflow => { await app.loadGraphData(workflow) }", workflow)

    def prompt(self) -> dict[str, Any]:
        """The API prompt that the Run button would send."""
        return dict(self.page.evaluate("async () => (await app.graphToPrompt()).output"))

    def queue(self) -> str:
        """Queue the graph as the Run button does, workflow attached. Returns the prompt's id."""
        script = "async () => (await app.api.queuePrompt(0, await app.graphToPrompt())).prompt_id"
        return str(self.page.evaluate(script))

    def screenshot(self, path: Path) -> None:
        self.page.keyboard.press("Escape")  # any dialog
        self.page.wait_for_timeout(500)
        self.page.screenshot(path=path, clip=self.page.evaluate(FIT_TO_WINDOW))


@contextmanager
def open_editor(server: Server) -> Iterator[Editor]:
    server.request("/settings", SETTINGS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = browser.new_page(viewport={"width": 1800, "height": 900})
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(server.url)
        page.wait_for_function(
            "() => window.app?.graph && window.app.extensionManager", timeout=120_000
        )
        page.wait_for_timeout(1500)  # the editor opens its own default workflow first
        yield Editor(page)
        browser.close()
