"""Two ways to afford Eq. 11's gradient: a linear stand-in for the VAE, and the VAE in tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .alignment import Decoder, grey

PATCH = 3  # latent pixels on a side that the linear decoder looks at
TILE, MARGIN = 64, 8  # latent pixels: the side of a tile, and its overlap with a neighbour


@dataclass(frozen=True, eq=False)
class LinearDecoder:
    """A least-squares map from each 3x3 latent patch to the grey pixels under its centre."""

    weight: Tensor
    bias: Tensor

    def __call__(self, latent: Tensor) -> Tensor:
        blocks = F.conv2d(_padded(latent), self.weight, self.bias)
        return F.pixel_shuffle(blocks, math.isqrt(len(self.bias)))[:, 0]

    @torch.inference_mode(False)  # autograd refuses to save inference tensors
    def to(self, device: torch.device) -> "LinearDecoder":
        return LinearDecoder(self.weight.to(device, copy=True), self.bias.to(device, copy=True))


def fit_linear_decoder(
    encode: Callable[[Tensor], Tensor], channels: int, factor: int
) -> LinearDecoder:
    """Fit a VAE that shrinks pictures by `factor`, on one synthetic picture: a single encode."""
    unknowns = channels * PATCH**2
    picture = _dead_leaves(factor * max(32, math.isqrt(6 * unknowns)))
    patches = F.unfold(_padded(encode(picture)), PATCH)[0].T
    pixels = F.pixel_unshuffle(grey(picture)[:, None], factor)[0].flatten(1).T
    centred = patches - patches.mean(0)
    gram = centred.T @ centred
    ridge = 1e-3 * gram.diagonal().mean() * torch.eye(unknowns)
    weight = torch.linalg.solve(gram + ridge, centred.T @ pixels)
    bias = pixels.mean(0) - patches.mean(0) @ weight
    return LinearDecoder(weight.T.reshape(-1, channels, PATCH, PATCH).contiguous(), bias)


def tiled(decode: Decoder) -> Decoder:
    """A decoder whose backward pass holds one tile of one picture at a time.

    A latent of up to TILE x TILE pixels in area is one tile, and decodes exactly as before.
    """

    def decode_tile(item: Tensor, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
        (top, bottom), (left, right) = rows, columns
        y, x = max(top - MARGIN, 0), max(left - MARGIN, 0)
        tile = item[..., y : bottom + MARGIN, x : right + MARGIN]
        pixels = checkpoint(decode, tile, use_reentrant=False)
        f = pixels.shape[-1] // tile.shape[-1]
        return pixels[:, (top - y) * f : (bottom - y) * f, (left - x) * f : (right - x) * f]

    def decode_item(item: Tensor) -> Tensor:
        rows, columns = _spans(*item.shape[-2:])
        strips = [torch.cat([decode_tile(item, r, c) for c in columns], 2) for r in rows]
        return torch.cat(strips, 1)

    def decode_batch(latent: Tensor) -> Tensor:
        if latent[:, 0].numel() <= TILE**2:
            return decode(latent)
        return torch.cat([decode_item(item) for item in latent.split(1)])

    return decode_batch


def largest_tile(batch: int, height: int, width: int) -> int:
    """The most latent pixels that `tiled` decodes at once."""
    rows, columns = (
        max(min(end + MARGIN, size) - max(start - MARGIN, 0) for start, end in spans)
        for spans, size in zip(_spans(height, width), (height, width), strict=True)
    )
    return batch * height * width if batch * height * width <= TILE**2 else rows * columns


def _spans(height: int, width: int) -> list[list[tuple[int, int]]]:
    """Each axis cut into equal spans."""
    longest = TILE if height * width > TILE**2 else max(height, width)
    counts = ((size, math.ceil(size / longest)) for size in (height, width))
    return [list(pairwise(size * i // count for i in range(count + 1))) for size, count in counts]


def _padded(latent: Tensor) -> Tensor:
    return F.pad(latent, (PATCH // 2,) * 4, mode="replicate")


def _dead_leaves(side: int) -> Tensor:
    """Overlapping discs of every size: the simplest picture with a photograph's statistics."""
    rng = np.random.default_rng(0)
    picture = np.full((side, side, 3), 0.5, np.float32)
    for radius in np.geomspace(64, 2, side**2 // 200):
        centre = rng.uniform(0, side, 2)
        box = tuple(slice(max(int(c - radius), 0), min(int(c + radius) + 2, side)) for c in centre)
        y, x = np.ogrid[box]
        cover = np.clip(radius - np.hypot(y - centre[0], x - centre[1]), 0, 1)[..., None]
        paint = np.clip(rng.uniform(0.05, 0.95) + rng.normal(0, 0.15, 3), 0, 1)
        picture[box] += cover * (paint - picture[box])
    return torch.from_numpy(picture)[None]
