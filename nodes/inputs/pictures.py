"""Checks on IMAGE, VAE and LATENT inputs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.alignment import FAINTEST_EDGE
from ...frequency.frame import flattened
from ...frequency.limits import check_finite
from ..host.model import Model, latent_layout
from ..host.vae import VAE


def check_picture(image: Tensor, least: int, name: str = "image") -> None:
    height, width = image.shape[1:3]
    if not len(image):
        raise ValueError(f"{name} is an empty batch. Give it at least one picture.")
    if min(height, width) < least:
        raise ValueError(f"{name} is {width}x{height}. Scale it to at least {least} pixels a side.")
    for number, picture in enumerate(image, start=1):
        check_finite(name if len(image) == 1 else f"Picture {number} of {name}", picture)


def is_flat(picture: Tensor) -> bool:
    """Whether one picture, as (height, width, channels), looks all of one colour."""
    for step in (16, 1):  # a glance settles nearly every picture
        colours = flattened(picture[::step, ::step])
        if (colours.amax(0).amax(0) - colours.amin(0).amin(0)).max() > FAINTEST_EDGE:
            return False
    return True


def flat_picture() -> ValueError:
    return ValueError(
        "image is one flat colour, so it has no edges or shapes to keep. To draw on it, set keep "
        "to surroundings. If it is drawn in transparency alone, like a black logo on a clear "
        "ground, connect Load Image's MASK to Frequency Translate's alpha."
    )


def with_alpha(image: Tensor, transparency: Tensor | None) -> Tensor:
    """RGBA, given Load Image's MASK, which is 1 where a picture is clear."""
    if transparency is None:
        return image
    check_finite("alpha", transparency)
    maps = transparency.reshape(-1, 1, *transparency.shape[-2:]).to(image)
    check_batch("alpha", len(maps), len(image), "image")
    clear = F.interpolate(maps, image.shape[1:3], mode="bilinear").movedim(1, -1).clamp_(0, 1)
    return torch.cat([image[..., :3], (1 - clear).expand(len(image), -1, -1, -1)], -1)


def in_colour(image: Tensor) -> Tensor:
    """With red, green and blue, and alpha if it has that."""
    channels = image.shape[-1]
    return image if channels >= 3 else image[..., [0, 0, 0, 1][: channels + 2]]


def check_batch(name: str, items: int, batch: int, other: str = "the latent") -> None:
    if items not in (1, batch):
        raise ValueError(
            f"{name} holds {items} pictures but {other} holds {batch}. "
            "Give one for all, or one for each."
        )


def check_vae(vae: VAE, model: Model) -> None:
    made, taken = (vae.latent_channels, vae.latent_dim), latent_layout(model)
    if made != taken:
        raise ValueError(
            "vae makes latents of {} channels on {} axes, but model takes {} on {}. "
            "Connect the VAE that belongs to this model.".format(*made, *taken)
        )


def picture_latent(latent: dict[str, Any], model: Model) -> Tensor:
    """The samples of a LATENT that holds an encoded picture."""
    samples, (channels, axes) = latent["samples"], latent_layout(model)
    remedy = "Connect a picture encoded by this model's VAE."
    if samples.is_nested or samples.ndim < 4:
        raise ValueError(f"latent holds audio or several streams, not a picture. {remedy}")
    if axes == 3 and samples.ndim == 4:
        samples = samples.unsqueeze(2)
    if (samples.shape[1], samples.ndim - 2) != (channels, axes):
        raise ValueError(
            f"latent has shape {list(samples.shape)}, but the model takes {channels} channels "
            f"on {axes} axes. {remedy}"
        )
    if not samples.any():
        raise ValueError(f"latent is empty. {remedy}")
    check_finite("latent", samples)
    return samples
