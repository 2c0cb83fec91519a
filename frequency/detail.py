"""Where an edit still shows its source's content, and in which colours.

Pictures are (1, 3, h, w) at the edit's size, with even sides. Plain frequency separation leaves
ghosts and halos. Here the source's detail goes through a local colour map, and returns only where
that map explains the edit.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cast import Cast
from .filters import blurred, filled, halved, power, ramp, stretched

# Blurs count pixels of the low band, which has half the edit's size.
FINE, BROAD = 1.25, 3.75  # around the middle band; a VAE is not faithful above it
WINDOW, SPOT = 4.0, 2.0  # in which a map is fitted, and in which the fine band is checked
NOISE = 0.006**2  # the power that a VAE alone adds to a band
DARK = 0.02  # the squared length of a colour too dark to show a hue
SHIFTED = 0.08, 0.12  # a change of the low band beyond the cast, from none to clear
CHROMA = 2.5  # a VAE errs mostly in brightness, so hue counts this much more in the fine band

# Trust is 0 at the first of each pair, and 1 at the second.
UNEXPLAINED = 0.5, 0.25  # the share of the middle band that the map leaves unexplained
FOREIGN = 3.0, 1.5  # the fine band's power that is not the source's, over the power that is
SMOOTHED = 0.07, 0.2  # the fine band's power, over what the map predicts
LINE = 0.07, 0.04  # the size of what is foreign, in a local edit too thin to shift the colour
PATTERNED = 1.5, 0.8  # the median of FOREIGN over the whole picture
REDRAWN = 0.012, 0.008  # the mean of UNEXPLAINED, times the size of what is foreign


@dataclass(frozen=True, eq=False)
class Bands:
    """`low` is at half size, `middle` is the top of it, and `fine` is the rest of the picture."""

    low: Tensor
    middle: Tensor
    fine: Tensor

    @classmethod
    def of(cls, picture: Tensor) -> "Bands":
        half = halved(picture)
        low = blurred(half, FINE)
        return cls(low, low - blurred(half, BROAD), picture - stretched(low, picture))


def fit_detail(
    source: Bands, edit: Bands, cast: Cast, seen: Tensor, local: bool
) -> tuple[Tensor, Tensor]:
    """The local colour maps as (1, 9, h, w), row by row, and the trust in them from 0 to 1.

    `cast` is the whole picture's map. Where the edit is not `seen`, both come from nearby. All
    three are at the low band's size. Unless the edit is `local`, it may have redrawn the whole
    picture, as a cartoon does; no place is then trusted.
    """
    own, cross = (_moments(band * seen, source.middle) for band in (source.middle, edit.middle))
    prior = _colour_maps(halved(source.low), halved(edit.low), cast)
    maps = (cross + NOISE * prior) @ _inverse(own + NOISE * torch.eye(3, device=seen.device))
    middle = _window(power(edit.middle) * seen)
    unexplained = middle - 2 * _trace(maps, cross) + _trace(maps @ own, maps)
    explained = ramp(unexplained / (middle + NOISE), *UNEXPLAINED)

    maps = stretched(maps.flatten(3).movedim(3, 1), seen)
    predicted, fine = (
        _weighted(mapped(stretched(maps, source.fine), source.fine)),
        _weighted(edit.fine),
    )
    products = [power(predicted), power(fine), (predicted * fine).mean(1, keepdim=True)]
    expected, found, shared = blurred(halved(torch.cat(products, 1)) * seen, SPOT).split(1, 1)
    foreign = found - shared.clamp(min=0) ** 2 / (expected + 1e-12)
    outweighs = foreign / (expected + 4 * NOISE)
    trust = stretched(explained, seen) * ramp(outweighs, *FOREIGN)
    trust *= ramp((found + NOISE) / (expected + NOISE), *SMOOTHED)
    shifted = ramp(power(edit.low - cast(source.low)).sqrt(), *SHIFTED)
    if local:
        trust *= (
            ramp(foreign.clamp(min=0).sqrt(), *LINE)
            .clamp(min=20 * blurred(shifted, BROAD))
            .clamp(max=1)
        )
    evidence = ramp(stretched(middle, seen) + found + expected, NOISE, 12 * NOISE)
    kept, moved = (filled(trust, evidence * w + 1e-4 * (1 - evidence)) for w in (1, shifted))
    trust = kept.lerp(moved, shifted)  # a flat place takes its trust from others like it
    if local:
        return maps, trust
    shares = evidence / evidence.sum().clamp(min=1)
    missed = (shares * stretched(unexplained / (middle + NOISE), seen)).sum()
    redrawn = missed * (shares * foreign.clamp(min=0)).sum().sqrt()
    return maps, trust * ramp(redrawn, *REDRAWN) * ramp(outweighs.median(), *PATTERNED)


def mapped(maps: Tensor, picture: Tensor) -> Tensor:
    """Each pixel through its own map. The channels are on the third axis from the end."""
    columns = maps.unflatten(-3, (3, 3)).unbind(-3)
    red, green, blue = picture.split(1, -3)
    return (columns[0] * red).addcmul_(columns[1], green).addcmul_(columns[2], blue)


def _weighted(band: Tensor) -> Tensor:
    return band.mean(1, keepdim=True).lerp(band, CHROMA)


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
