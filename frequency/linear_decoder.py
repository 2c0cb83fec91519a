"""A linear stand-in for a VAE's decoder, at about a thousandth of its cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .alignment import grey

FINE = 8  # up to this VAE factor, a pixel depends on the neighbours of its latent pixel too


@dataclass(frozen=True, eq=False)
class LinearDecoder:
    """A least-squares map from each latent patch to the grey pixels under its centre."""

    weight: Tensor
    bias: Tensor

    def __call__(self, latent: Tensor) -> Tensor:
        blocks = F.conv2d(_padded(latent, self.weight.shape[-1]), self.weight, self.bias)
        return F.pixel_shuffle(blocks, math.isqrt(len(self.bias)))[:, 0]

    @torch.inference_mode(False)  # autograd refuses to save inference tensors
    def to(self, device: torch.device) -> "LinearDecoder":
        return LinearDecoder(self.weight.to(device, copy=True), self.bias.to(device, copy=True))


def fit_linear_decoder(
    encode: Callable[[Tensor], Tensor], channels: int, factor: int
) -> LinearDecoder:
    """Fit a VAE that shrinks pictures by `factor`, on one synthetic picture: a single encode."""
    patch = 3 if factor <= FINE else 1
    unknowns = channels * patch**2
    picture = _dead_leaves(factor * max(256 // factor, math.isqrt(6 * unknowns)))
    patches = F.unfold(_padded(encode(picture), patch), patch)[0].T
    pixels = F.pixel_unshuffle(grey(picture)[:, None], factor)[0].flatten(1).T
    centred = patches - patches.mean(0)
    gram = centred.T @ centred
    ridge = 1e-3 * gram.diagonal().mean() * torch.eye(unknowns)
    weight = torch.linalg.solve(gram + ridge, centred.T @ pixels)
    bias = pixels.mean(0) - patches.mean(0) @ weight
    return LinearDecoder(weight.T.reshape(-1, channels, patch, patch).contiguous(), bias)


def _padded(latent: Tensor, patch: int) -> Tensor:
    return F.pad(latent, (patch // 2,) * 4, mode="replicate")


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
