"""Nodes that take ComfyUI's lists whole, so that every item is checked before any work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from comfy_api.latest import io

from ..host.graph import say
from .widgets import check_widgets


def paired(node: type[io.ComfyNode], lists: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """As the host pairs lists: a shorter one repeats its last item."""
    for name, values in lists.items():
        if not values:
            raise ValueError(f"{name} is an empty list. Give it at least one item.")
    count = max(map(len, lists.values()))
    items = [{n: v[min(i, len(v) - 1)] for n, v in lists.items()} for i in range(count)]
    for number, item in enumerate(items):
        with numbered(number, count):
            check_widgets(node, item)
    return items


@contextmanager
def numbered(number: int, count: int) -> Iterator[None]:
    """Whatever stops the work on an item names it, and keeps the type that the host looks for."""
    try:
        yield
    except BaseException as error:
        if count > 1:
            item = f"item {number + 1} of {count}"
            error.args = (f"At {item}: {error}",)
            say(f"Stopped at {item}.")  # a cancelled job shows no error
        raise
