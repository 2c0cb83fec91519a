"""What shared workflows and the editor rely on."""

import json
from pathlib import Path

import pytest

from tools.host.inprocess import OURS
from tools.paths import ROOT

SNAPSHOT = Path(__file__).with_name("data") / "schema.json"
each_node = pytest.mark.parametrize("name", OURS)


def outline(node):
    schema = node.define_schema()
    inputs = [f"{i.id}{'?' * i.optional}: {i.io_type}" for i in schema.inputs]
    choices = {
        i.id: i.options
        for i in schema.inputs
        if i.io_type == "COMBO" and i.id not in ("file", "scheduler")
    }
    return {"inputs": inputs, "choices": choices, "outputs": [o.io_type for o in schema.outputs]}


def test_ids_names_and_order_are_unchanged():
    """Saved workflows hold widgets and outputs by position. Only ever append to the snapshot."""
    assert {name: outline(node) for name, node in OURS.items()} == json.loads(SNAPSHOT.read_text())


@each_node
def test_every_input_has_a_tooltip_and_a_line_of_help(name):
    schema, page = (
        OURS[name].define_schema(),
        (ROOT / f"nodes/web/docs/{name}.md").read_text("utf-8"),
    )
    assert schema.description
    assert [i.id for i in schema.inputs if not i.tooltip or f"`{i.id}`" not in page] == []


def test_rare_widgets_reach_the_editor_as_advanced():
    inputs = OURS["HFAlignmentGuidance"].INPUT_TYPES()["required"]
    advanced = [name for name, (_, options) in inputs.items() if options.get("advanced")]
    assert advanced == ["decoder", "edges", "start_percent"]
