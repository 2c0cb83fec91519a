"""What each node last read, so that a new prompt reads nothing.

ComfyUI's cache cannot do this, as it keeps a node's results only while all of its inputs stay the
same. Entries are held weakly by the MODEL, so they go when the host lets that go.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch.utils._pytree import tree_flatten, tree_leaves

from ...frequency.limits import MAX_BYTES
from ...frequency.trajectory import Reference, Trajectory
from ..host.graph import running_node
from ..host.model import Model
from ..host.patches import origin

T = TypeVar("T")

BUDGET = MAX_BYTES  # bytes for each MODEL; the oldest entries make room


@dataclass(eq=False)
class _Entry:
    node: str | None
    key: Any
    value: Any


_entries: WeakKeyDictionary[Model, list[_Entry]] = WeakKeyDictionary()


class Memo:
    """One node's use of the entries, during one execution."""

    def __init__(self) -> None:
        self.node = running_node()
        self.used: set[_Entry] = set()

    def get(self, model: Model, key: Any, make: Callable[[], T]) -> T:
        """Keys nest lists, tuples and dictionaries. Tensors in them match by content."""
        entries = _entries.setdefault(origin(model), [])
        entry = next((entry for entry in entries if _equal(entry.key, key)), None)
        if entry is None:
            entries.append(entry := _Entry(self.node, key, make()))
            while len(entries) > 1 and _size(entries) > BUDGET:
                self.used.discard(entries.pop(0))
        self.used.add(entry)
        return entry.value


@contextmanager
def remembering() -> Iterator[Memo]:
    """Once the node has finished, it forgets whatever it did not use."""
    yield (memo := Memo())
    for entries in _entries.values():
        entries[:] = [entry for entry in entries if entry.node != memo.node or entry in memo.used]


def _equal(a: Any, b: Any) -> bool:
    (leaves, structure), (others, other_structure) = tree_flatten(a), tree_flatten(b)
    return structure == other_structure and all(map(_same_leaf, leaves, others))


def _same_leaf(a: Any, b: Any) -> bool:
    if torch.is_tensor(a) and torch.is_tensor(b):
        return a is b or (a.device == b.device and torch.equal(a, b))
    return a is b or (isinstance(a, str | int | float) and type(a) is type(b) and a == b)


def _size(entries: list[_Entry]) -> int:
    """Entries may share tensors."""
    leaves = tree_leaves([(entry.key, entry.value) for entry in entries])
    leaves += tree_leaves(
        [x._comfy_cache_tensors() for x in leaves if isinstance(x, Trajectory | Reference)]
    )
    return sum({id(leaf): leaf.nbytes for leaf in leaves if torch.is_tensor(leaf)}.values())
