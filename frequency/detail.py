"""Where an edit still shows its source's content, and in which colours.

Pictures are (1, 3, h, w) at half the edit's size, and blurs count those pixels. Plain frequency
separation leaves ghosts and halos. Here the source's detail goes through a local colour map, and
returns only where that map explains the edit.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cast import Cast
from .filters import blurred, filled, halved, power, ramp, stretched

FINE, BROAD = 1.25, 3.75  # the blurs around the middle band; a VAE is not faithful above it
WINDOW = 4.0  # the deviation of the windows in which a map is fitted
NOISE = 0.006**2  # the power that a VAE alone adds to a band
DOUBTED, TRUSTED = 0.42, 0.22  # shares of the middle band that a map leaves unexplained
UNLIKE, ALIKE = 6.0, 3.0  # ratios between the fine band's power and what the map predicts
DARK = 0.02  # the squared length of a colour too dark to show a hue


@dataclass(frozen=True, eq=False)
class Bands:
    """`low` and `fine` sum to the picture, and `middle` is the top of `low`."""

    low: Tensor
    middle: Tensor
    fine: Tensor

    @classmethod
    def of(cls, picture: Tensor) -> "Bands":
        low = blurred(picture, FINE)
        return cls(low, low - blurred(picture, BROAD), picture - low)


def fit_detail(source: Bands, edit: Bands, cast: Cast, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The local colour maps as (1, 9, h, w), row by row, and the trust in them from 0 to 1.

    `cast` is the whole picture's map. Where the edit is not `seen`, both come from nearby.
    """
    own, cross = (_moments(band * seen, source.middle) for band in (source.middle, edit.middle))
    prior = _colour_maps(halved(source.low), halved(edit.low), cast)
    ridge = NOISE * torch.eye(3, device=seen.device)
    maps = (cross + NOISE * prior) @ _inverse(own + ridge)

    middle, fine = (_window(power(band) * seen) for band in (edit.middle, edit.fine))
    unexplained = middle - 2 * _trace(maps, cross) + _trace(maps @ own, maps)
    expected = _trace(maps @ _moments(source.fine * seen, source.fine), maps)
    ratio = torch.maximum(fine, expected) / (torch.minimum(fine, expected) + NOISE)
    trust = ramp(unexplained / (middle + NOISE), DOUBTED, TRUSTED) * ramp(ratio, UNLIKE, ALIKE)
    evidence = ramp(middle + fine + expected, NOISE, 6 * NOISE)
    trust = filled(trust, (evidence + 1e-4).clamp(max=1))
    maps = maps.flatten(3).movedim(3, 1)
    return stretched(maps, seen), stretched(trust, seen)


def mapped(maps: Tensor, picture: Tensor) -> Tensor:
    """Each pixel through its own map. The channels are on the third axis from the end."""
    return (maps.unflatten(-3, (3, 3)) * picture.unsqueeze(-4)).sum(-3)


def _colour_maps(source: Tensor, edit: Tensor, cast: Cast) -> Tensor:
    """The maps nearest to the cast that take the source's colour to the edit's.

    They serve where the middle band is empty, since grain is a change in brightness.
    """
    missed, colour = (edit - cast(source)).movedim(1, -1), source.movedim(1, -1)
    length = colour.square().sum(-1, keepdim=True) + DARK
    return cast.matrix + missed[..., :, None] * (colour / length)[..., None, :]


def _window(maps: Tensor) -> Tensor:
    return blurred(halved(maps), WINDOW / 2)


def _moments(a: Tensor, b: Tensor) -> Tensor:
    """The windowed means of a @ b.T, as (1, h / 2, w / 2, 3, 3)."""
    products = a.movedim(1, -1)[..., :, None] * b.movedim(1, -1)[..., None, :]
    return _window(products.flatten(3).movedim(3, 1)).movedim(1, 3).unflatten(3, (3, 3))


def _trace(a: Tensor, b: Tensor) -> Tensor:
    """Of a @ b.T, for each channel, as a map."""
    return (a * b).sum((3, 4))[:, None] / 3


def _inverse(matrices: Tensor) -> Tensor:
    """By the adjugate, which is quick on every device. The matrices are symmetric and 3x3."""
    adjugate = torch.linalg.cross(matrices.roll(-1, -2), matrices.roll(-2, -2))
    return adjugate / (adjugate[..., :1, :] * matrices[..., :1, :]).sum(-1, keepdim=True)
