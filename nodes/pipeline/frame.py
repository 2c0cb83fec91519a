"""Framing: from pictures and a mask to what the model works on, and from its result back."""

import math
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency import frame, masks
from ...frequency.change import nearby_size
from ..host.model import Model, to_model_space
from ..host.vae import VAE, decode, encode, shrink_factor, side_multiple
from .profiles import profile_of

SEAM = 8  # pixels at the working size, over which an edit fades out beyond its mask
UNCHANGED = 0.05  # a latent pixel that moved less, in the model's space, fades to the source


def working_area(model: Model, picture: Tensor, megapixels: float, edits: bool = False) -> float:
    """0 megapixels is the model's own area. Any other number only ever scales down.

    A model that `edits` reference latents gets them at one megapixel, and must see both alike.
    """
    if not megapixels:
        return min(profile_of(model).side ** 2, 2**20) if edits else profile_of(model).side ** 2
    return min(megapixels * 2**20, math.prod(picture.shape[1:3]))


class Canvas:
    """With `crop`, the model sees only the surroundings of the mask."""

    def __init__(
        self, model: Model, vae: VAE, image: Tensor, mask: Tensor | None, area: float, crop: bool
    ) -> None:
        self.model, self.vae, self.image, self.factor = model, vae, image, shrink_factor(vae)
        self.frame = self.whole = frame.whole(image.shape, area, side_multiple(vae))
        if mask is not None and mask.shape[1:] != image.shape[1:3]:
            mask = masks.resized(mask, image.shape[1:3])
        self.mask = mask
        if mask is not None and crop:
            self.frame = frame.around(mask.expand(len(image), -1, -1), area, side_multiple(vae))

    @cached_property
    def pictures(self) -> Tensor:
        return self.frame.cut(self.image)

    def cells(self, part: frame.Frame) -> Tensor:
        """The mask on the latent of that part of the picture."""
        size = [side // self.factor for side in part.size]
        return torch.ones(1, *size) if self.mask is None else part.cut_mask(self.mask, size)

    def noise_mask(self, part: frame.Frame) -> Tensor | None:
        """In the form that the host takes for a batch of latents of this VAE."""
        if self.mask is None:
            return None
        return self.cells(part).unflatten(0, (-1, *[1] * (self.vae.latent_dim - 1)))

    def finish(self, source: Tensor, result: Tensor) -> tuple[dict[str, Any], Tensor]:
        """The LATENT and IMAGE of the whole picture, from the latents before and after sampling."""
        weights = self._changed(source, result)
        if self.mask is not None:
            painted = self.frame.cut_mask(self.mask, self.frame.size).sign()
            weights *= masks.feathered(painted, SEAM)
        edits = frame.resized(decode(self.vae, result), self.frame.size)
        edits = frame.match_tone(edits, self.pictures, weights, self.factor)
        image = self.frame.paste(self.image, edits, weights)
        return self.latent(image, result if self.frame == self.whole else None), image

    def latent(self, image: Tensor, samples: Tensor | None = None) -> dict[str, Any]:
        if samples is None:
            samples = encode(self.vae, self.whole.cut(image))
        mask = self.noise_mask(self.whole)
        return {"samples": samples} | ({} if mask is None else {"noise_mask": mask})

    def _changed(self, source: Tensor, result: Tensor) -> Tensor:
        """Where the latent stayed, the source's pixels are better than the VAE's idea of them."""
        change = to_model_space(self.model, result) - to_model_space(self.model, source)
        share = (2 * nearby_size(change.flatten(1, -3)) / UNCHANGED - 1).clamp(0, 1)
        return F.interpolate(share, self.frame.size, mode="bilinear")[:, 0]
