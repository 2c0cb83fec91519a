"""A short name for any nesting of values, which keeps none of them alive."""

import hashlib
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from types import MethodType
from typing import Any
from uuid import uuid4

import torch

_identities: dict[int, bytes] = {}


def digest(value: Any) -> bytes:
    """Tensors, containers and dataclasses count by their content, and other objects by identity."""
    hasher = hashlib.sha256()
    for part in _parts(value):
        hasher.update(part)
    return hasher.digest()


def _parts(value: Any) -> Iterator[Any]:
    if torch.is_tensor(value):
        yield f"{value.dtype}{list(value.shape)}".encode()
        yield value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    elif isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, MethodType):  # every access makes a new one
        yield from _parts((value.__self__, value.__func__))
    elif is_dataclass(type(value)) and hasattr(value, "__dict__"):
        yield from _parts((type(value), vars(value)))
    elif type(value).__weakrefoffset__:
        yield _identity(value)
    else:
        yield f"{value!r},".encode()


def _identity(value: Any) -> bytes:
    """Unlike `id`, it is never given to a later object."""
    if id(value) not in _identities:
        _identities[id(value)] = uuid4().bytes
        weakref.finalize(value, _identities.pop, id(value))
    return _identities[id(value)]
