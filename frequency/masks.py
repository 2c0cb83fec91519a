"""Masks, as (batch, height, width), at other sizes."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

BLANK = 0.05  # fainter than this is a file's rounding or compression, not paint


def cleaned(mask: Tensor) -> Tensor:
    """A copy in 0..1 on the CPU, without what is too faint to be paint."""
    return F.threshold(mask.float().cpu(), BLANK, 0.0).clamp_(max=1)


def resized(mask: Tensor, size: Sequence[int]) -> Tensor:
    """Cleaned. A larger pixel takes the strongest paint that it covers, so no stroke is lost."""
    shrunk = tuple(min(pair) for pair in zip(mask.shape[1:], size, strict=True))
    if shrunk != mask.shape[1:]:
        mask = F.adaptive_max_pool2d(mask.float(), shrunk)
    if shrunk != tuple(size):
        mask = F.interpolate(mask.float()[:, None], tuple(size), mode="bilinear")[:, 0]
    return cleaned(mask)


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
    """The mask, in place, fading out around its paint. No pixel further than `width` is reached."""
    for axis in (1, 2):
        for step in (2**n for n in range(width.bit_length())):  # each doubles the reach
            if (length := mask.shape[axis] - step) > 0:
                faded = mask - step / (width + 1)
                mask.narrow(axis, step, length).clamp_(min=faded.narrow(axis, 0, length))
                mask.narrow(axis, 0, length).clamp_(min=faded.narrow(axis, step, length))
    return F.threshold(mask, 1e-4, 0.0, inplace=True)
