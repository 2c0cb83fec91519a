"""The real ComfyUI in this process, with the pack loaded. Import this before comfy itself."""

import asyncio
import importlib
import importlib.util
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from ..paths import COMFYUI, PACKAGE, ROOT
from .server import host_arguments

_scratch = tempfile.TemporaryDirectory()
BASE = Path(_scratch.name)


def _start_host() -> Any:
    sys.path.insert(0, str(COMFYUI))  # ahead of the pack's own `nodes`
    importlib.import_module("comfy.options").enable_args_parsing()
    argv, sys.argv = sys.argv, ["comfy", "--base-directory", str(BASE), *host_arguments()]
    importlib.import_module("comfy.cli_args")
    sys.argv = argv
    importlib.import_module("utils.install_util")  # before `nodes` shadows the `utils` package
    (BASE / "input").mkdir(exist_ok=True)
    host = importlib.import_module("nodes")
    for name in (
        "custom_sampler",
        "model_advanced",
        "freelunch",
        "pag",
        "torch_compile",
        "differential_diffusion",
        "model_downscale",
        "perpneg",
        "easycache",
        "context_windows",
        "flux",
        "edit_model",
        "qwen",
    ):
        path = COMFYUI / "comfy_extras" / f"nodes_{name}.py"
        asyncio.run(host.load_custom_node(str(path), module_parent="comfy_extras"))
    importlib.import_module("comfy.utils").set_progress_bar_enabled(False)
    return host


def _load_pack() -> list[Any]:
    """By file, as the host does, but under a name that tests can import."""
    spec = importlib.util.spec_from_file_location(PACKAGE, ROOT / "__init__.py")
    assert spec and spec.loader
    pack = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    return list(asyncio.run(asyncio.run(pack.comfy_entrypoint()).get_node_list()))


NODES: dict[str, Any] = _start_host().NODE_CLASS_MAPPINGS
NEWER_HOST = isinstance(sys.modules["comfy.cli_args"].args.cache_ram, list)  # than 0.3.75
_started = time.perf_counter()
OURS = {node.GET_SCHEMA().node_id: node for node in _load_pack()}
IMPORT_SECONDS = time.perf_counter() - _started
NODES.update(OURS)


def defaults(node: str) -> dict[str, Any]:
    specs = NODES[node].INPUT_TYPES().get("required", {})
    return {name: s[1]["default"] for name, s in specs.items() if len(s) > 1 and "default" in s[1]}


@torch.inference_mode()
def call(node: str, **inputs: Any) -> Any:
    """Run one node as the server would, widgets at their defaults. A lone output comes bare."""
    kind, inputs = NODES[node], defaults(node) | inputs
    if lists := getattr(kind, "INPUT_IS_LIST", False):
        inputs = {name: [value] for name, value in inputs.items()}
    result = getattr(kind(), kind.FUNCTION)(**inputs)
    outputs = [output[0] if lists else output for output in getattr(result, "args", result)]
    return outputs[0] if len(outputs) == 1 else outputs
