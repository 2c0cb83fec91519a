"""What the networks have lately computed, so that a new prompt reads nothing.

ComfyUI's cache cannot do this, as it keeps a node's results only while all of its inputs stay the
same. The whole process has one budget. When that is full, earlier jobs make room first, and then
the end of the running one: a list that is run again needs its first items first.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, ref

import psutil
import torch
from torch import nn

from ...frequency.limits import MAX_BYTES
from ..host.graph import running_job
from ..host.model import Model
from .digest import digest

T = TypeVar("T")

BUDGET = MAX_BYTES
HEADROOM = 0.1  # the share of main memory that stays free, as ComfyUI's own cache leaves it
IDLE_JOBS = 8  # a value is forgotten once the pack has run in this many jobs without using it


@dataclass(frozen=True)
class _Entry:
    network: "ref[nn.Module]"
    size: int
    job: int


class Memo:
    """Values are nested tensors. They belong to a network, and go when the host frees that."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.values: WeakKeyDictionary[nn.Module, dict[bytes, Any]] = WeakKeyDictionary()
        self.earlier: OrderedDict[bytes, _Entry] = OrderedDict()  # the first goes first
        self.current: OrderedDict[bytes, _Entry] = OrderedDict()  # the last goes first
        self.job, self.job_id, self.size = 0, running_job(), 0

    def get(self, model: Model, key: Any, make: Callable[[], T], dear: bool = False) -> T:
        """The value for that key, made if need be. A `dear` one is the last to make room."""
        if running_job() != self.job_id:
            self._begin_job()
        name, values = digest((model.model, key)), self.values.setdefault(model.model, {})
        value = values[name] if name in values else make()
        if entry := self.earlier.pop(name, None) or self.current.get(name):
            self.size -= entry.size
        values[name], self.current[name] = value, _Entry(ref(model.model), _size(value), self.job)
        self.size += self.current[name].size
        if dear:
            self.current.move_to_end(name, last=False)
        self._make_room()
        return value

    def _begin_job(self) -> None:
        self.job, self.job_id = self.job + 1, running_job()
        while self.current:
            self.earlier.update([self.current.popitem()])
        for name, entry in list(self.earlier.items()):
            if entry.network() is None or self.job - entry.job > IDLE_JOBS:
                self._forget(name, self.earlier.pop(name))

    def _make_room(self) -> None:
        memory = psutil.virtual_memory()
        room = min(BUDGET, max(self.size + memory.available - HEADROOM * memory.total, 0))
        while self.size > room:
            self._forget(*(self.earlier.popitem(False) if self.earlier else self.current.popitem()))

    def _forget(self, name: bytes, entry: _Entry) -> None:
        self.size -= entry.size
        if (network := entry.network()) is not None:
            del self.values[network][name]


def _size(value: Any) -> int:
    if torch.is_tensor(value):
        return value.nbytes
    return sum(map(_size, value.values() if isinstance(value, Mapping) else value))


memo = Memo()
