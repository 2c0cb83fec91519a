"""From an example's columns to a workflow, made and measured by the editor itself."""

import json
from dataclasses import asdict

from ..host.editor import Editor
from .examples import Groups
from .workflows import Workflow

WIDTH, MARGIN, TITLE, GROUP_TITLE = 300, 10, 30, 40
GAP = 36  # holds the badge above a node, or the footer that an error adds below it
COLUMN = WIDTH + 2 * MARGIN + 30
CREATE = """([columns, width]) => {
  app.graph.clear()
  const made = {}
  const heights = { LoadImage: 330, SaveImage: 330, CLIPTextEncode: 100, Note: 170 }
  for (const [title, nodes] of columns) {
    app.graph.add(new LiteGraph.LGraphGroup(title))
    for (const [key, spec] of nodes) {
      const node = made[key] = app.graph.add(LiteGraph.createNode(spec.type))
      if (spec.title) node.title = spec.title
      if (spec.models.length) node.properties.models = spec.models
      for (const widget of node.widgets ?? []) {
        if (widget.name in spec.inputs) widget.value = spec.inputs[widget.name]
        if (widget.value === "randomize") widget.value = "fixed"
        if (widget.name.endsWith("seed")) widget.value = 0
      }
      node.size = [width, heights[spec.type] ?? node.computeSize()[1]]
    }
  }
  for (const [key, spec] of columns.flatMap(([, nodes]) => nodes))
    for (const [name, link] of Object.entries(spec.inputs))
      if (Array.isArray(link)) made[link[0]].connect(link[1], made[key], name)
  const { id, ...workflow } = JSON.parse(JSON.stringify(app.graph.serialize()))
  return { ...workflow, extra: {} }
}"""


def create(editor: Editor, groups: Groups) -> Workflow:
    """The workflow, with its nodes numbered from 1 in the example's order and not yet placed."""
    columns = [[t, [[key, asdict(n)] for key, n in nodes.items()]] for t, nodes in groups.items()]
    return dict(editor.page.evaluate(CREATE, [json.loads(json.dumps(columns)), WIDTH]))


def arrange(editor: Editor, workflow: Workflow, groups: Groups) -> None:
    """Stack each column, with room for every node at its tallest.

    That is in the Vue renderer, with advanced inputs shown and the models missing.
    """
    editor.use_vue_nodes(True)
    editor.load(workflow)
    editor.show_advanced()
    boxes = editor.boxes()
    nodes = iter(sorted(workflow["nodes"], key=lambda node: node["id"]))
    for column, (group, members) in enumerate(
        zip(workflow["groups"], groups.values(), strict=True)
    ):
        x, y = column * COLUMN, GROUP_TITLE + GAP - MARGIN
        for node in (next(nodes) for _ in members):
            node["pos"] = [x + MARGIN, y + TITLE]
            y += round(boxes[node["id"]].height) + GAP
        group["bounding"] = [x, 0, WIDTH + 2 * MARGIN, y - GAP + MARGIN]
