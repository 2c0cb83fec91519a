"""The look of a reference: its ground colour, and how its figure stands out in each band.

Latents are (batch, channels, ..., h, w), and regions weigh their pixels as (batch, h, w). In a
graphic, a pixel counts by how far it lies from the ground, so nothing depends on the area that the
subject takes. In any other picture all pixels count alike, and the ground is their mean. The match
is one linear map for each band, which can draw no layout of its own.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .colour import transport
from .device import upload
from .filters import blurred, ramp

BLURS = 6.0, 15.0  # picture pixels: the Gaussians that part the fine, middle and broad bands
MOST_GAIN = 3.0  # of the whole picture's contrast, and of a band's beyond that
RIDGE = 0.2  # of a band's mean variance
PLAIN, BUSY = 0.3, 0.45  # the clutter of a figure on a plain ground, and of a photograph
RIM = 2.0  # how many times more the rim counts towards the ground
MODE_ROUNDS, NEAR = 4, 0.1  # colours this near, in the model's space, count as one


@dataclass(frozen=True, eq=False)
class Look:
    """What is measured of a batch of latents.

    Attributes:
        present: Whether anything of each was measured, as (batch, 1, 1).
        graphic: Whether each is a figure on a plain ground, of the same shape.
        ground: The ground's colour, (batch, channels, 1).
        accent: The unit direction in which the figure's body, not its outline, leaves the ground.
        clutter: How far the ground strays from its colour, relative to the figure.
        contrast: The figure's root mean square distance from the ground.
        moments: The figure's second moments, (bands, batch, channels, channels), at contrast 1.
    """

    present: Tensor
    graphic: Tensor
    ground: Tensor
    accent: Tensor
    clutter: Tensor
    contrast: Tensor
    moments: Tensor

    def to(self, device: torch.device) -> "Look":
        return Look(*(upload(tensor, device) for tensor in vars(self).values()))


def measure(latent: Tensor, region: Tensor, factor: int, graphic: Tensor) -> tuple[Look, Tensor]:
    """The look, and the latent less its ground as (bands, batch, channels, pixels)."""
    pixels = latent.flatten(2)
    weights = region.flatten(1).repeat(1, math.prod(latent.shape[2:-2]))[:, None]
    graphic = graphic.view(-1, 1, 1)
    rim = _rim(region).flatten(1).repeat(1, math.prod(latent.shape[2:-2]))[:, None]
    ground = torch.where(graphic, _mode(pixels, weights, rim), pixels @ _shares(weights).mT)
    figure = pixels - ground
    distance = _length(figure)
    salience = _shares(weights * torch.where(graphic, distance, 1))
    contrast = (salience * distance**2).sum(2, keepdim=True).sqrt().clamp(min=1e-6)
    nearness = _shares(weights / (distance + 0.05 * contrast))
    clutter = (nearness * distance).sum(2, keepdim=True) / contrast
    bands = _bands(figure.view_as(latent), weights.view(-1, 1, *latent.shape[2:]), factor)
    accent = F.normalize((salience * bands[1:].sum(0)).sum(2, keepdim=True), dim=1)
    moments = (bands * salience) @ bands.mT / contrast**2
    return Look(
        weights.any(2, keepdim=True), graphic, ground, accent, clutter, contrast, moments
    ), bands


def match_look(
    x: Tensor,
    region: Tensor,
    wanted: Look,
    factor: int,
    palette: float,
    texture: float,
) -> Tensor:
    """A prediction in the wanted look. `texture` weighs the fine band and `palette` the rest."""
    own, bands = measure(x, region, factor, wanted.graphic)
    turn = _turn(own, wanted)
    moments = torch.stack([turn @ own.moments @ turn.mT, wanted.moments.expand_as(own.moments)])
    power = moments.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None].clamp(min=1e-12)
    gain = _limited((power[1] / power[0]).sqrt()) * _limited(wanted.contrast / own.contrast)
    shapes = moments / power + RIDGE * torch.eye(x.shape[1], device=x.device)
    fine, *broad = gain * transport(shapes) @ turn @ bands - bands
    change = texture * fine + palette * (sum(broad) + wanted.ground - own.ground)
    return x + (wanted.present * change).view_as(x)


def _turn(own: Look, wanted: Look) -> Tensor:
    """The least rotation of colours that takes one accent towards the other.

    Moments cannot tell a hue from its opposite. But a photograph has no accent to speak of, and
    turning it would give a negative.
    """
    share = ramp(own.clutter, BUSY, PLAIN) * wanted.graphic
    start, end = own.accent, F.normalize(own.accent.lerp(wanted.accent, share), dim=1)
    return _mirror(end) @ _mirror(F.normalize(start + end, dim=1))


def _mirror(normal: Tensor) -> Tensor:
    return torch.eye(normal.shape[1], device=normal.device) - 2 * normal @ normal.mT


def _rim(region: Tensor) -> Tensor:
    """Its outermost pixels, where the ground shows however large the figure is."""
    outside = F.max_pool2d(F.pad(-region, (1, 1, 1, 1)), 3, 1)
    return region + outside


def _mode(pixels: Tensor, weights: Tensor, rim: Tensor) -> Tensor:
    """The commonest colour near that of the rim, by mean shift. A VAE distorts the rim itself."""
    mode = pixels @ _shares(rim).mT
    for _ in range(MODE_ROUNDS):
        mode = pixels @ _shares((weights + RIM * rim) / (_length(pixels - mode) ** 2 + NEAR**2)).mT
    return mode


def _bands(x: Tensor, region: Tensor, factor: int) -> Tensor:
    """Fine, middle and broad parts that sum to x. What lies outside the region is not seen."""
    factor = min(factor, 8)  # on a coarser latent, the fine band would be empty
    maps, region = x.flatten(1, -3), region.flatten(1, -3)[:, :1]
    soft, softer = (
        blurred(maps * region, blur / factor, "constant")
        / blurred(region, blur / factor, "constant").clamp(min=1e-6)
        for blur in BLURS
    )
    return torch.stack([maps - soft, soft - softer, softer]).reshape(3, *x.shape[:2], -1)


def _length(pixels: Tensor) -> Tensor:
    return pixels.square().sum(1, keepdim=True).sqrt()


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(2, keepdim=True).clamp(min=1e-20)


def _limited(gain: Tensor) -> Tensor:
    return gain.clamp(1 / MOST_GAIN, MOST_GAIN)
