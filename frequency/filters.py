"""Smoothing and filling maps, as (batch, channels, h, w)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def blurred(maps: Tensor, deviation: float, border: str = "replicate") -> Tensor:
    """By a Gaussian. `border` is a mode of torch's padding."""
    reach = math.ceil(2.5 * deviation)
    kernel = (-((torch.arange(-reach, reach + 1, device=maps.device) / deviation) ** 2) / 2).exp()
    kernel = (kernel / kernel.sum()).expand(maps.shape[1], 1, 1, -1)
    maps = F.pad(maps, (reach,) * 4, mode=border)
    maps = maps.contiguous(memory_format=torch.channels_last)  # ten times faster on a CPU
    for weight in (kernel, kernel.mT):
        maps = F.conv2d(maps, weight, groups=maps.shape[1])
    return maps


def halved(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 2, ceil_mode=True)


def stretched(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


def filled(values: Tensor, known: Tensor) -> Tensor:
    """Values that are not wholly `known` (0 to 1) come from ever coarser averages of the others."""
    if values.shape[2:] == (1, 1):
        return values * known.sign()
    share = halved(known)
    coarse = filled(halved(values * known) / share.clamp(min=1e-12), (2 * share).clamp(max=1))
    return stretched(coarse, values).lerp(values, known)


def ramp(x: Tensor, zero: float, one: float) -> Tensor:
    """0 and 1 at those values of x and beyond them, and linear in between."""
    return ((x - zero) / (one - zero)).clamp(0, 1)


def power(maps: Tensor) -> Tensor:
    """The mean square over the channels."""
    return maps.square().mean(1, keepdim=True)
