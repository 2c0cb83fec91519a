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


@dataclass(frozen=True, eq=False)
class _Fit:
    """How well the maps explain an edit. All are powers, at the low band's size.

    Attributes:
        middle: Of the edit's middle band.
        unexplained: The share of that which the maps do not explain.
        found: Of the edit's fine band.
        expected: Of the fine band that the maps predict.
        foreign: Of what is found and is no multiple of what is expected.
    """

    middle: Tensor
    unexplained: Tensor
    found: Tensor
    expected: Tensor
    foreign: Tensor

    @property
    def evidence(self) -> Tensor:
        """0 where both pictures are too flat to tell anything."""
        return ramp(self.middle + self.found + self.expected, NOISE, 12 * NOISE)

    @property
    def foreign_share(self) -> Tensor:
        return self.foreign / (self.expected + 4 * NOISE)


def fit_detail(
    source: Bands, edit: Bands, cast: Cast, seen: Tensor, local: bool
) -> tuple[Tensor, Tensor]:
    """The local colour maps as (1, 9, h, w), row by row, and the trust in them from 0 to 1.

    `cast` is the whole picture's map. Where the edit is not `seen`, both come from nearby. All
    three are at the low band's size.
    """
    maps, fit = _fitted(source, edit, cast, seen)
    shifted = ramp(power(edit.low - cast(source.low)).sqrt(), *SHIFTED)
    trust = ramp(fit.unexplained, *UNEXPLAINED) * ramp(fit.foreign_share, *FOREIGN)
    trust *= ramp((fit.found + NOISE) / (fit.expected + NOISE), *SMOOTHED)
    if local:
        near_shift = ramp(blurred(shifted, BROAD), 0, 0.05)
        trust *= torch.maximum(ramp(fit.foreign.sqrt(), *LINE), near_shift)
    # A flat place takes its trust from further away: if it shifted, from others that did.
    evidence = fit.evidence
    kept, moved = (filled(trust, evidence * w + 1e-4 * (1 - evidence)) for w in (1, shifted))
    trust = kept.lerp(moved, shifted)
    return maps, trust if local else trust * _same_medium(fit)


def _fitted(source: Bands, edit: Bands, cast: Cast, seen: Tensor) -> tuple[Tensor, _Fit]:
    """Ridge regression of the edit's middle band on the source's, in each window."""
    own, cross = (_moments(band * seen, source.middle) for band in (source.middle, edit.middle))
    prior = _colour_maps(halved(source.low), halved(edit.low), cast)
    maps = (cross + NOISE * prior) @ _inverse(own + NOISE * torch.eye(3, device=seen.device))
    middle = _window(power(edit.middle) * seen)
    unexplained = (middle - 2 * _trace(maps, cross) + _trace(maps @ own, maps)) / (middle + NOISE)
    maps = stretched(maps.flatten(3).movedim(3, 1), seen)
    predicted = _weighted(mapped(stretched(maps, source.fine), source.fine))
    fine = _weighted(edit.fine)
    products = [power(predicted), power(fine), (predicted * fine).mean(1, keepdim=True)]
    expected, found, shared = blurred(halved(torch.cat(products, 1)) * seen, SPOT).split(1, 1)
    foreign = (found - shared.clamp(min=0) ** 2 / (expected + 1e-12)).clamp(min=0)
    return maps, _Fit(
        stretched(middle, seen), stretched(unexplained, seen), found, expected, foreign
    )


def _same_medium(fit: _Fit) -> Tensor:
    """0 if the picture was redrawn all over, as a cartoon is, though parts may fit the source."""
    shares = fit.evidence / fit.evidence.sum().clamp(min=1)
    redrawn = (shares * fit.unexplained).sum() * (shares * fit.foreign).sum().sqrt()
    return ramp(redrawn, *REDRAWN) * ramp(fit.foreign_share.median(), *PATTERNED)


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
