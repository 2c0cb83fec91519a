"""Rebuild example_workflows/ and the README's graph in the real editor. Needs Chromium."""

import json
import shutil
from dataclasses import asdict

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..demo import SHAPES_PROMPTS, adapt, run, shapes_picture
from ..host.editor import open_editor
from ..host.server import serve
from ..paths import COMFYUI, OUTPUT, ROOT
from ..shapes.checkpoint import shapes_checkpoint
from ..shapes.world import SIZE
from .examples import EXAMPLES

THUMBNAIL = 400
LAY_OUT = """columns => {
  app.graph.clear()
  const [width, gap, made] = [300, 20, {}]
  const heights = { LoadImage: 380, SaveImage: 380, CLIPTextEncode: 120, Note: 130 }
  columns.forEach(([title, nodes], column) => {
    const x = column * (width + 3 * gap)
    let y = 80
    for (const [key, spec] of nodes) {
      const node = made[key] = app.graph.add(LiteGraph.createNode(spec.type))
      if (spec.title) node.title = spec.title
      if (spec.models.length) node.properties.models = spec.models
      for (const widget of node.widgets ?? []) {
        if (widget.name in spec.inputs) widget.value = spec.inputs[widget.name]
        if (widget.value === "randomize") widget.value = "fixed"
        if (widget.name.endsWith("seed")) widget.value = 0
      }
      node.pos = [x + gap, y]
      node.size = [width, heights[spec.type] ?? node.computeSize()[1]]
      y += node.size[1] + 50
    }
    const group = new LiteGraph.LGraphGroup(title)
    group.pos = [x, 0]
    group.size = [width + 2 * gap, y - 30]
    app.graph.add(group)
  })
  for (const [key, spec] of columns.flatMap(([, nodes]) => nodes))
    for (const [name, link] of Object.entries(spec.inputs))
      if (Array.isArray(link)) made[link[0]].connect(link[1], made[key], name)
  const { id, ...workflow } = JSON.parse(JSON.stringify(app.graph.serialize()))
  return { ...workflow, extra: {} }
}"""


def before_and_after(before: Image.Image, after: Image.Image) -> Image.Image:
    half = THUMBNAIL // 2
    thumbnail = Image.new("RGB", (THUMBNAIL, THUMBNAIL), "#222")
    for x, picture in ((0, before), (half, after)):
        thumbnail.paste(picture.resize((half, half)), (x, half // 2))
    font = ImageFont.load_default(16)
    ImageDraw.Draw(thumbnail).text((half, 330), "made with the shapes model", "#aaa", font, "mm")
    return thumbnail


def main() -> None:
    folder, checkpoint = ROOT / "example_workflows", shapes_checkpoint()
    OUTPUT.mkdir(exist_ok=True)
    with serve({"checkpoints": checkpoint.parent}) as server:
        shapes_picture().save(server.base / "input/star.png")
        shutil.copy(COMFYUI / "input/example.png", server.base / "input")
        with open_editor(server) as editor:
            for name, groups in EXAMPLES.items():
                columns = [
                    [t, [[k, asdict(n)] for k, n in nodes.items()]] for t, nodes in groups.items()
                ]
                workflow = editor.page.evaluate(LAY_OUT, json.loads(json.dumps(columns)))
                (folder / f"{name}.json").write_text(json.dumps(workflow) + "\n")
                editor.load(workflow)
                editor.screenshot(screenshot := OUTPUT / f"{name}.png")
                thumbnail = ImageOps.pad(
                    Image.open(screenshot).convert("RGB"), (THUMBNAIL,) * 2, color="#222"
                )
                if name in SHAPES_PROMPTS:
                    adapt(workflow, checkpoint.name, "star.png", SHAPES_PROMPTS[name], SIZE)
                    thumbnail = before_and_after(shapes_picture(), run(server, workflow))
                if name == "Frequency Translate":
                    editor.load(workflow)
                    server.wait(editor.queue())
                    editor.screenshot(ROOT / "docs/graph.png")
                thumbnail.save(folder / f"{name}.jpg", quality=88)


if __name__ == "__main__":
    main()
