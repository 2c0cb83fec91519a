"""Graphs of in-memory values, run by ComfyUI's own executor: with caching and lists."""

import asyncio
from functools import cache
from typing import Any
from uuid import uuid4

from .inprocess import NEWER_HOST, NODES, defaults

# isort: split
import execution
import server

_values: dict[str, Any] = {}


class _Given:
    """Hands a Python value to a graph. The same object has the same key, so it stays cached."""

    RETURN_TYPES, OUTPUT_IS_LIST, FUNCTION = ("*",), (True,), "run"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"key": ("STRING",)}}

    def run(self, key: str) -> tuple[list[Any]]:
        value = _values[key]
        return (list(value) if isinstance(value, tuple) else [value],)


@cache
def _server() -> Any:
    return server.PromptServer(asyncio.new_event_loop())


class Executor:
    """Keeps ComfyUI's cache from one run to the next, as a server does between prompts."""

    def __init__(self) -> None:
        NODES["Given"] = _Given
        # As main.py does by default: newer hosts drop whatever the current prompt has not touched.
        kind = execution.CacheType.RAM_PRESSURE if NEWER_HOST else execution.CacheType.CLASSIC
        options = {"lru": 0, "ram": 2, "ram_inactive": 128}
        self.host = execution.PromptExecutor(_server(), cache_type=kind, cache_args=options)

    def run(self, node: str, **inputs: Any) -> list[Any]:
        """The node's outputs. Numbers and text are widgets; anything else arrives by a link.

        A tuple stands for one of ComfyUI's lists, in both directions.
        """
        graph = {}
        for name, value in inputs.items():
            if not isinstance(value, int | float | str):
                _values[key := str(id(value))] = value
                graph[name] = {"class_type": "Given", "inputs": {"key": key}}
        wired = defaults(node) | inputs | {name: [name, 0] for name in graph}
        self.host.execute(
            graph | {"0": {"class_type": node, "inputs": wired}}, uuid4().hex, {}, ["0"]
        )
        if not self.host.success:
            raise ValueError(self.host.status_messages[-1][1]["exception_message"])
        entry = self.host.caches.outputs.get("0")
        entry = asyncio.run(entry) if asyncio.iscoroutine(entry) else entry  # after 0.3.75
        return [output[0] if len(output) == 1 else tuple(output) for output in entry.outputs]
