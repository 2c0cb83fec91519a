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


def to_prompt(workflow: Workflow, server: Server, optional: bool = False) -> dict[str, Any]:
    """What the editor would queue. It stores widget values by position, and prompts by name.

    A widget that the workflow lacks gets its default if it is required, or with `optional`.
    """
    links = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    prompt = {}
    for node in (node for node in workflow["nodes"] if node["type"] != "Note"):
        # An older workflow lacks the appended widgets, and Load Image stores its button too.
        specs = server.request(f"/object_info/{node['type']}")[node["type"]]["input"]
        stored = zip(_widgets(specs), node.get("widgets_values") or [], strict=False)
        inputs = _defaults(specs, optional) | {name: value for name, value in stored if name}
        inputs |= {i["name"]: links[i["link"]] for i in node["inputs"] if i["link"] is not None}
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


def _defaults(specs: dict[str, Any], optional: bool) -> dict[str, Any]:
    inputs = specs["required"] | (specs.get("optional", {}) if optional else {})
    described = ((name, spec[1]) for name, spec in inputs.items() if len(spec) > 1)
    return {name: options["default"] for name, options in described if "default" in options}


def _widgets(specs: dict[str, Any]) -> Iterator[str | None]:
    """The name at each position, or None for a seed's "control after generate"."""
    for name, (kind, *options) in (specs["required"] | specs.get("optional", {})).items():
        if isinstance(kind, list) or kind in WIDGET_TYPES:
            yield name
            if options and options[0].get("control_after_generate"):
                yield None
