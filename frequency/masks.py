"""Masks, as (batch, height, width), at other sizes."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

BLANK = 0.05  # fainter than this is a file's rounding or compression, not paint


def resized(mask: Tensor, size: Sequence[int]) -> Tensor:
    """In 0..1. A larger pixel takes the strongest paint that it covers, so no stroke is lost."""
    shrinks = mask.shape[1] >= size[0] and mask.shape[2] >= size[1]
    if shrinks:
        mask = F.adaptive_max_pool2d(mask.float(), tuple(size))
    else:
        mask = F.interpolate(mask.float()[:, None], tuple(size), mode="bilinear")[:, 0]
    return F.threshold(mask.cpu(), BLANK, 0.0).clamp_(max=1)


def on_latent(mask: Tensor, size: Sequence[int]) -> Tensor:
    """The mask at a latent's size: cropped as the VAE would crop it, or else stretched."""
    factor = min(mask.shape[1] // size[0], mask.shape[2] // size[1])
    if factor and [side // factor for side in mask.shape[1:]] == list(size):
        mask = vae_crop(mask, factor)
    return resized(mask, size)


def vae_crop(pictures: Tensor, factor: int) -> Tensor:
    """The centre of (batch, height, width, ...) that a VAE encodes: multiples of its factor."""
    for axis in (1, 2):
        size = pictures.shape[axis]
        pictures = pictures.narrow(axis, size % factor // 2, size - size % factor)
    return pictures


def feathered(mask: Tensor, width: int) -> Tensor:
    """The mask, falling to exactly 0 over an even `width` of pixels around it."""
    r = width // 2
    passes = (((2 * r + 1, 1), (r, 0)), ((1, 2 * r + 1), (0, r)))
    for kernel, padding in passes:
        mask = F.max_pool2d(mask, kernel, 1, padding)
    for kernel, padding in passes:
        mask = F.avg_pool2d(mask, kernel, 1, padding, count_include_pad=False)
    return mask
