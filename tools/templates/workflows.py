"""The example workflows as API prompts."""

import json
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
        specs = server.request(f"/object_info/{node['type']}")[node["type"]]["input"]["required"]
        values, inputs = iter(node.get("widgets_values") or []), {}
        for name, (kind, *options) in specs.items():
            if isinstance(kind, list) or kind in WIDGET_TYPES:
                inputs[name] = next(values)
                if options and options[0].get("control_after_generate"):
                    next(values)
        inputs |= {i["name"]: links[i["link"]] for i in node["inputs"] if i["link"] is not None}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt
