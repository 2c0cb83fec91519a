"""IMAGE and MASK inputs, lined up with the latent that the VAE makes of them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

BLANK = 0.01  # Load Image reads the alpha of an opaque grey picture as a mask of 1/255


def check_finite(name: str, tensor: Tensor) -> None:
    if not tensor.isfinite().all():
        raise ValueError(
            f"{name} holds NaN or infinite values. Check the node that made it; a VAE or model "
            "that overflows in fp16 needs bf16 or fp32."
        )


def check_picture(image: Tensor, least: int) -> None:
    height, width = image.shape[1:3]
    if min(height, width) < least:
        raise ValueError(f"image is {width}x{height}. Scale it to at least {least} pixels a side.")
    check_finite("image", image)


def check_batch(name: str, items: int, batch: int) -> None:
    if items not in (1, batch):
        raise ValueError(
            f"{name} holds {items} pictures but the latent holds {batch}. "
            "Give one for all, or one for each."
        )


def vae_crop(pictures: Tensor, factor: int) -> Tensor:
    """The centre of (batch, height, width, ...) that a VAE encodes: multiples of its factor."""
    for axis in (1, 2):
        size = pictures.shape[axis]
        pictures = pictures.narrow(axis, size % factor // 2, size - size % factor)
    return pictures


def clean_mask(mask: Tensor | None) -> Tensor | None:
    """The mask as (batch, height, width) in 0..1, or None if it selects everything.

    Load Image gives zeros for a picture with nothing painted or transparent. That means "no mask".
    """
    if mask is None:
        return None
    check_finite("mask", mask)
    mask = mask.reshape(-1, *mask.shape[-2:]).float().cpu().clamp(0, 1)
    mask = torch.where(mask.amax((1, 2), keepdim=True) > BLANK, mask, 1.0)
    return None if mask.min() == 1 else mask


def latent_mask(mask: Tensor, size: Sequence[int]) -> Tensor:
    """The mask at a latent's size: cropped as the VAE would crop it, or else stretched."""
    factor = min(mask.shape[1] // size[0], mask.shape[2] // size[1])
    if factor and [side // factor for side in mask.shape[1:]] == list(size):
        mask = vae_crop(mask, factor)
    return resize_mask(mask, size)


def resize_mask(mask: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(mask[:, None], tuple(size), mode="area")[:, 0]
