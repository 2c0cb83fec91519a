"""Which of an edit model's reference latents shows the source."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.filters import blurred, power
from ...frequency.frame import Size, middle, resized
from ..guidance.reader import encoded
from ..host.model import Model, to_model_space
from ..host.prompts import Conditioning, references_of
from ..host.vae import VAE, shrink_factor

MOST_STRETCH = 0.12  # between their shapes, as a logarithm; Kontext crops to a few fixed ones
GLANCE = 8  # the latents are compared at this many pixels a side
ALIKE = 0.2  # a distance from 0, for equal latents, to about 1 for unrelated ones
MARK, STANDS_OUT = 0.5, 4.0  # a mark differs this much, and this many times more than is typical


@dataclass(frozen=True, eq=False)
class SourceReference:
    """A reference latent that shows the source, at a picture's `size`.

    It is `marked` if something was drawn on it or pasted in, which the model must then see.
    """

    latent: Tensor
    size: Size
    marked: bool

    def is_same(self, other: Tensor) -> bool:
        """Each prompt may hold its own encoding of it."""
        own = self.latent.float().cpu()
        return own.shape == other.shape and torch.allclose(own, other.float().cpu(), atol=0.05)


def source_reference(
    model: Model, vae: VAE, image: Tensor, positive: Conditioning
) -> SourceReference | None:
    """The reference nearest to the source, if any is near. Like them, `image` has no alpha."""
    found, factor = [], shrink_factor(vae)
    for latent in references_of(positive):
        size = factor * latent.shape[-2], factor * latent.shape[-1]
        stretch = abs(math.log(size[0] / size[1] * image.shape[2] / image.shape[1]))
        if len(latent) != len(image) or stretch > MOST_STRETCH:
            continue
        own = encoded(model, vae, resized(middle(image.shape[1:3], size).of(image), size))
        if own.shape == latent.shape:
            distance, marked = _compared(
                *(to_model_space(model, z.float().cpu()) for z in (own, latent))
            )
            found.append((distance, SourceReference(latent, size, marked)))
    distance, nearest = min(found, key=lambda pair: pair[0], default=(math.inf, None))
    return nearest if distance < ALIKE else None


def _compared(own: Tensor, other: Tensor) -> tuple[float, bool]:
    """Their distance, and whether one is marked.

    A small shift spoils the match of the texture, and a mark that of the broad colours. So the
    better of the two counts.
    """
    own, other = own.flatten(1, -3), other.flatten(1, -3)
    picture, change = (F.adaptive_avg_pool2d(z, GLANCE) for z in (own, other - own))
    broad = change.square().mean() / (picture.var((2, 3)).mean() + 0.01)
    fine = 1 - F.cosine_similarity(own - blurred(own, 1.0), other - blurred(other, 1.0)).median()
    size = blurred(power(other - own), 1.0).sqrt()
    return float(min(broad, fine)), bool(size.max() > max(MARK, STANDS_OUT * float(size.median())))
