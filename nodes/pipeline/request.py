"""What Frequency Translate is asked to do, checked before any work."""

from dataclasses import dataclass

from torch import Tensor

from ..host.model import Model
from ..host.prompts import Conditioning, is_zeroed
from ..host.vae import VAE, shrink_factor
from ..inputs.pictures import (
    check_batch,
    check_not_flat,
    check_picture,
    check_vae,
    given_mask,
    in_colour,
)
from .plan import STYLE

KEEP_THE_LOOK = (STYLE, "appearance")


@dataclass(eq=False)
class Request:
    """The node's inputs, for one item of any lists among them."""

    model: Model
    vae: VAE
    image: Tensor
    positive: Conditioning
    negative: Conditioning
    keep: str
    strength: float
    seed: int
    steps: int
    cfg: float
    max_megapixels: float
    source: Conditioning | None = None
    mask: Tensor | None = None
    sigmas: Tensor | None = None
    look: Tensor | None = None
    look_strength: float = 1.0
    same_noise: bool = False

    def __post_init__(self) -> None:
        check_vae(self.vae, self.model)
        check_picture(self.image, shrink_factor(self.vae))
        self.image, self.mask = in_colour(self.image), given_mask(self.mask)
        if self.keep not in KEEP_THE_LOOK:
            check_not_flat(self.image)
        if self.mask is not None:
            check_batch("mask", len(self.mask), len(self.image), "image")
        if self.source is None and is_zeroed(self.negative):
            raise ValueError(
                "source is not connected, and negative cannot stand in for it, because it is "
                "zeroed out. Connect a text prompt to source; it may be empty."
            )
        if self.look is not None:
            self._check_look(self.look)

    def _check_look(self, look: Tensor) -> None:
        if self.keep in KEEP_THE_LOOK:
            raise ValueError(
                f"look asks for another picture's look, but keep is '{self.keep}', which keeps the "
                "source's own. Set keep to structure, layout or contours, or disconnect look."
            )
        check_picture(look, 1, "look")
        check_batch("look", len(look), len(self.image), "image")
