"""Checks on IMAGE, MASK, VAE and LATENT inputs."""

from typing import Any

from torch import Tensor

from ...frequency.alignment import FAINTEST_EDGE
from ...frequency.limits import check_finite
from ...frequency.masks import BLANK
from ..host.model import Model, latent_layout
from ..host.vae import VAE

PLACEHOLDER = (64, 64)  # the blank mask that Load Image gives for a picture without alpha


def check_picture(image: Tensor, least: int, name: str = "image") -> None:
    height, width = image.shape[1:3]
    if not len(image):
        raise ValueError(f"{name} is an empty batch. Give it at least one picture.")
    if min(height, width) < least:
        raise ValueError(f"{name} is {width}x{height}. Scale it to at least {least} pixels a side.")
    check_finite(name, image)


def check_not_flat(image: Tensor) -> None:
    colours = image[..., :3]
    if (colours.amax(1).amax(1) - colours.amin(1).amin(1)).max() <= FAINTEST_EDGE:
        raise ValueError(
            "image is one flat colour, so it has no edges or shapes to keep. If it is drawn in "
            "transparency alone, like a black logo on a clear ground, put it on a background first."
        )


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


def given_mask(mask: Tensor | None, name: str = "mask") -> Tensor | None:
    """The mask as (batch, height, width), or None if there is none but Load Image's placeholder."""
    if mask is None:
        return None
    if not mask.numel():
        return mask.new_zeros(1, 1, 1)  # a detector that found nothing
    check_finite(name, mask)
    if mask.shape[-2:] == PLACEHOLDER and is_blank(mask):
        return None
    return mask.reshape(-1, *mask.shape[-2:])


def painted_mask(mask: Tensor | None, name: str = "mask") -> Tensor | None:
    mask = given_mask(mask, name)
    if mask is not None and is_blank(mask):
        raise blank_mask(name)
    return mask


def is_blank(mask: Tensor) -> bool:
    return bool(mask.amax() <= BLANK)


def blank_mask(name: str) -> ValueError:
    return ValueError(
        f"{name} is blank, so it selects nothing and nothing would change. Paint an area in the "
        f"mask editor, or disconnect {name} to use the whole picture."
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
