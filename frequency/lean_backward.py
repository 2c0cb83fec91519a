"""Ways to differentiate a large, frozen decoder in little memory."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from .alignment import Decoder

TILE, MARGIN = 512, 64  # picture pixels: the side of a tile, and its overlap with a neighbour


class Recomputed(nn.Module):
    """A block that keeps only its input, and runs again during the backward pass.

    It `stops_early` by an exception, which leaves a cycle if the block catches and re-raises it.
    """

    def __init__(self, block: nn.Module, stops_early: bool) -> None:
        super().__init__()
        self.block, self.stops_early = block, stops_early

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        with set_checkpoint_early_stop(self.stops_early):
            return checkpoint(self.block, *args, use_reentrant=False, **kwargs)


class FrozenConvolution(nn.Module):
    """A convolution that keeps only its input's shape. The values serve the weights' gradient."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, x: Tensor) -> Tensor:
        shape = x.shape

        def pack(saved: Tensor) -> Tensor:
            return saved.new_zeros(1).expand(shape) if saved.shape == shape else saved

        with saved_tensors_hooks(pack, lambda saved: saved):
            return self.convolution(x)


def tiled(decode: Decoder, factor: int) -> Decoder:
    """A decoder whose backward pass holds one tile of one picture at a time.

    A picture of up to TILE x TILE pixels in area is one tile, and decodes exactly as before.
    """
    side, margin = TILE // factor, MARGIN // factor

    def decode_tile(item: Tensor, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
        (top, bottom), (left, right) = rows, columns
        y, x = max(top - margin, 0), max(left - margin, 0)
        tile = item[..., y : bottom + margin, x : right + margin]
        pixels = checkpoint(decode, tile, use_reentrant=False)
        f = pixels.shape[-1] // tile.shape[-1]
        return pixels[:, (top - y) * f : (bottom - y) * f, (left - x) * f : (right - x) * f]

    def decode_item(item: Tensor) -> Tensor:
        rows, columns = _spans(item.shape[-2], item.shape[-1], side)
        strips = [torch.cat([decode_tile(item, r, c) for c in columns], 2) for r in rows]
        return torch.cat(strips, 1)

    def decode_batch(latent: Tensor) -> Tensor:
        if latent[:, 0].numel() <= side**2:
            return decode(latent)
        return torch.cat([decode_item(item) for item in latent.split(1)])

    return decode_batch


def largest_tile(batch: int, height: int, width: int) -> int:
    """The most pixels that `tiled` decodes at once, of pictures of this size."""
    rows, columns = (
        max(min(end + MARGIN, size) - max(start - MARGIN, 0) for start, end in spans)
        for spans, size in zip(_spans(height, width, TILE), (height, width), strict=True)
    )
    return batch * height * width if batch * height * width <= TILE**2 else rows * columns


def _spans(height: int, width: int, side: int) -> list[list[tuple[int, int]]]:
    """Each axis cut into equal spans."""
    longest = side if height * width > side**2 else max(height, width)
    counts = ((size, math.ceil(size / longest)) for size in (height, width))
    return [list(pairwise(size * i // count for i in range(count + 1))) for size, count in counts]
