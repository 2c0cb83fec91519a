"""Bicubic resampling of a few rows at a time, so that a large picture needs no large buffers."""

import math

import numpy as np
import torch
from torch import Tensor

from .device import upload

BLOCK = 64  # columns that share one matrix product


class Enlarger:
    """Resamples maps of (channels, h, w) to `size`, in strips of `rows`. It can shrink, too.

    On each axis, the result at u takes the maps at `scale` * u + `shift`, in shares of the side.
    """

    def __init__(
        self,
        maps: Tensor,
        size: tuple[int, int],
        rows: int,
        scale: tuple[float, float] = (1.0, 1.0),
        shift: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        self.maps, self.size, self.rows = maps.movedim(0, 1).contiguous(), size, rows
        self.tops, down = _matrices(maps.shape[1], size[0], rows, scale[0], shift[0])
        lefts, across = _matrices(maps.shape[2], size[1], BLOCK, scale[1], shift[1])
        columns = torch.from_numpy(lefts[:, None] + np.arange(across.shape[2]))
        self.down, self.across, self.columns = (
            upload(tensor, maps.device) for tensor in (down, across.mT, columns.flatten())
        )

    def strip(self, number: int) -> Tensor:
        """As (channels, rows, width). The last strip may have fewer rows."""
        given = self.maps.narrow(0, int(self.tops[number]), self.down.shape[2])
        blocks = given.flatten(0, 1)[:, self.columns].unflatten(1, self.across.shape[:2])
        wide = (blocks.transpose(0, 1) @ self.across).transpose(0, 1).flatten(1)[:, : self.size[1]]
        down = self.down[number, : self.size[0] - number * self.rows]
        return down @ wide.unflatten(0, given.shape[:2]).transpose(0, 1)


def _matrices(
    given: int, wanted: int, block: int, scale: float, shift: float
) -> tuple[np.ndarray, Tensor]:
    """For each block of outputs, the first input that it reads and its matrix of weights."""
    step = scale * given / wanted
    width = max(step, 1.0)  # a wider kernel keeps shrinking from aliasing
    outputs = np.arange(math.ceil(wanted / block) * block).reshape(-1, block)
    centres = np.clip((outputs + 0.5) * step + shift * given - 0.5, -0.5, given - 0.5)
    span = min(math.ceil(block * step + 4 * width) + 1, given)
    firsts = np.clip(np.floor(centres[:, 0] - 2 * width).astype(int), 0, given - span)
    inputs = firsts[:, None, None] + np.arange(span)
    t = np.abs(inputs - centres[..., None]).astype(np.float32) / np.float32(width)
    weights = np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, (t < 2) * (1 - t) * (2 - t) ** 2 / 2)
    return firsts, torch.from_numpy(weights / weights.sum(2, keepdims=True))
