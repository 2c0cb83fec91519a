"""ComfyUI's real editor, in headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from playwright.sync_api import Page, sync_playwright

from .server import Server

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
LAPTOP = (1440, 900)
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Workflow.ShowMissingModelsWarning": False,  # a dialog; the nodes' own marks stay
    "Comfy.Minimap.Visible": False,
    "Comfy.Graph.CanvasInfo": False,
}
OPEN_AS_TEMPLATE = """async ([workflow, tab]) => {
  await app.loadGraphData(workflow, true, true, tab, { openSource: "template" })
}"""
SETTLE = """async () => {
  for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame)
}"""
BOXES = """() => Object.fromEntries(app.graph.nodes.map(node => {
  if (!LiteGraph.vueNodesMode) return [node.id, [...node.getBounding()]]
  const { offsetWidth, offsetHeight } = document.querySelector(`[data-node-id="${node.id}"]`)
  const top = node.pos[1] - LiteGraph.NODE_TITLE_HEIGHT
  return [node.id, [node.pos[0], top, offsetWidth, offsetHeight]]
}))"""
FIT_TO_WINDOW = """() => {
  const [x, y] = [80, 160]  // clear of the toolbars
  const extent = i => Math.max(...app.graph.groups.map(g => g.pos[i] + g.size[i]))
  const [width, height] = [extent(0), extent(1)]
  const scale = Math.min(1, (innerWidth - x - 20) / width, (innerHeight - y - 70) / height)
  Object.assign(app.canvas.ds, { scale, offset: [x / scale, y / scale] })
  app.canvas.draw(true, true)
  return { x: x - 10, y: y - 10, width: width * scale + 20, height: height * scale + 20 }
}"""


class Box(NamedTuple):
    """In the graph's units, title bar and footers included."""

    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: "Box") -> bool:
        across = self.x < other.x + other.width and other.x < self.x + self.width
        return across and self.y < other.y + other.height and other.y < self.y + self.height


@dataclass(frozen=True)
class Editor:
    page: Page

    def load(self, workflow: dict[str, Any]) -> None:
        """As the template browser does: in a new tab, fitted to the window."""
        self.page.evaluate(OPEN_AS_TEMPLATE, [workflow, uuid4().hex[:8]])
        self.page.evaluate(SETTLE)

    def use_vue_nodes(self, enabled: bool) -> None:
        """Switch between the "Nodes 2.0" renderer and the classic one."""
        script = "on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)"
        self.page.evaluate(script, enabled)
        self.page.evaluate(SETTLE)

    def show_advanced(self) -> None:
        self.page.evaluate("() => app.graph.nodes.forEach(node => { node.showAdvanced = true })")
        self.page.evaluate(SETTLE)

    def boxes(self) -> dict[int, Box]:
        """Each node as it is drawn, by id."""
        return {int(node): Box(*box) for node, box in self.page.evaluate(BOXES).items()}

    def prompt(self) -> dict[str, Any]:
        """The API prompt that the Run button would send."""
        return dict(self.page.evaluate("async () => (await app.graphToPrompt()).output"))

    def queue(self) -> str:
        """Queue the graph as the Run button does. Returns the prompt's id."""
        with self.page.expect_response(
            lambda reply: reply.request.method == "POST" and reply.url.endswith("/prompt")
        ) as sent:
            self.page.evaluate("async () => { await app.queuePrompt(0) }")
        if not sent.value.ok:
            raise RuntimeError(f"ComfyUI refused /prompt: {sent.value.text()}")
        return str(sent.value.json()["prompt_id"])

    def screenshot(self, path: Path) -> None:
        """Of the graph's groups."""
        clip = self.page.evaluate(FIT_TO_WINDOW)
        self.page.wait_for_timeout(500)  # pictures load late
        self.page.screenshot(path=path, clip=clip)


@contextmanager
def open_editor(server: Server, window: tuple[int, int] = LAPTOP) -> Iterator[Editor]:
    server.request("/settings", SETTINGS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = browser.new_page(viewport={"width": window[0], "height": window[1]})
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(server.url)
        page.wait_for_function(
            "() => window.app?.graph && window.app.extensionManager", timeout=120_000
        )
        page.wait_for_timeout(1500)  # the editor opens its own default workflow first
        yield Editor(page)
        browser.close()
