"""The example workflows as API prompts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..host.server import Server
from ..paths import ROOT

Workflow = dict[str, Any]
WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")


def read_workflow(name: str, pack: Path = ROOT) -> Workflow:
    return dict(json.loads((pack / "example_workflows" / f"{name}.json").read_text("utf-8")))


def set_widget(workflow: Workflow, node_name: str, position: int, value: Any) -> None:
    """Set a widget on every node of that title or type."""
    for node in workflow["nodes"]:
        if node_name in (node.get("title"), node["type"]):
            node["widgets_values"][position] = value


def to_prompt(workflow: Workflow, server: Server) -> dict[str, Any]:
    """What the editor would queue. It stores widget values by position, and prompts by name."""
    links = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    prompt = {}
    for node in (node for node in workflow["nodes"] if node["type"] != "Note"):
        # An older workflow lacks the appended widgets, and Load Image stores its button too.
        stored = zip(_widgets(node["type"], server), node.get("widgets_values") or [], strict=False)
        inputs = {name: value for name, value in stored if name}
        inputs |= {i["name"]: links[i["link"]] for i in node["inputs"] if i["link"] is not None}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


def _widgets(node_type: str, server: Server) -> Iterator[str | None]:
    """The name at each position, or None for a seed's "control after generate"."""
    specs = server.request(f"/object_info/{node_type}")[node_type]["input"]
    for name, (kind, *options) in (specs["required"] | specs.get("optional", {})).items():
        if isinstance(kind, list) or kind in WIDGET_TYPES:
            yield name
            if options and options[0].get("control_after_generate"):
                yield None
