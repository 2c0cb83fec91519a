"""Which of an edit model's reference latents shows the source."""

import math

import torch.nn.functional as F
from torch import Tensor

from ...frequency.frame import Size, resized
from ..guidance.reader import encoded
from ..host.model import Model, to_model_space
from ..host.prompts import Conditioning, references_of
from ..host.vae import VAE, shrink_factor

MOST_STRETCH = 0.12  # between their shapes, as a logarithm; Kontext crops to a few fixed ones
GLANCE = 8  # the latents are compared at this many pixels a side, which forgives such a crop
ALIKE = 0.2  # their squared distance, as a share of the picture's variance


def source_reference(
    model: Model, vae: VAE, image: Tensor, positive: Conditioning
) -> Tensor | None:
    """The reference nearest to the source, if any is near. Like them, `image` has no alpha."""
    found = []
    for reference in references_of(positive):
        size = size_of(reference, vae)
        stretch = abs(math.log(size[0] / size[1] * image.shape[2] / image.shape[1]))
        if len(reference) == len(image) and stretch < MOST_STRETCH:
            own = encoded(model, vae, resized(image, size))
            found.append((distance(model, own, reference), reference))
    nearest = min(found, key=lambda pair: pair[0], default=None)
    return nearest[1] if nearest and nearest[0] < ALIKE else None


def size_of(reference: Tensor, vae: VAE) -> Size:
    return reference.shape[-2] * shrink_factor(vae), reference.shape[-1] * shrink_factor(vae)


def distance(model: Model, latent: Tensor, other: Tensor) -> float:
    if latent.shape != other.shape:
        return math.inf
    own, theirs = (
        F.adaptive_avg_pool2d(to_model_space(model, z.float().cpu()).flatten(1, -3), GLANCE)
        for z in (latent, other)
    )
    return float((own - theirs).square().mean() / (own.var((2, 3)).mean() + 0.01))
