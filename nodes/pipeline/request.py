"""What Frequency Translate is asked to do, checked before any work."""

from dataclasses import dataclass

from torch import Tensor

from ..host.model import Model
from ..host.prompts import Conditioning, is_zeroed
from ..host.vae import VAE, shrink_factor
from ..inputs.masks import masks_for
from ..inputs.pictures import check_batch, check_picture, check_vae, in_colour, with_alpha
from .plan import STYLE

KEEP_THE_LOOK = (STYLE, "appearance")


@dataclass(eq=False)
class Request:
    """The node's inputs, for one item of any lists among them.

    `source_is_empty` is no input: it says that the graph shows no words in the source prompt.
    """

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
    alpha: Tensor | None = None
    detail: float = 1.0
    amount: float = 1.0
    feather: int = 4
    source_is_empty: bool = False

    def __post_init__(self) -> None:
        check_vae(self.vae, self.model)
        check_picture(self.image, shrink_factor(self.vae))
        if self.source is None and is_zeroed(self.negative):
            raise ValueError(
                "source is not connected, and negative cannot stand in for it, because it is "
                "zeroed out. Connect a text prompt to source. It may be empty; for an edit model, "
                "write 'keep the picture unchanged'."
            )
        if self.mask is not None and self.mask is self.alpha:
            raise ValueError(
                "mask and alpha are the same, so only what is transparent could change. For a "
                "cut-out, connect Load Image's MASK to alpha alone."
            )
        if self.look is not None and self.look_strength:
            self._check_look(self.look)
        else:
            self.look = None

    def pictures(self) -> Tensor:
        """RGB or RGBA. It may be a large copy, so it is made when needed and not kept."""
        return with_alpha(in_colour(self.image), self.alpha)

    def masks(self) -> Tensor | None:
        """One for all pictures or one for each, at their size."""
        return None if self.mask is None else masks_for(self.image, self.mask)

    def _check_look(self, look: Tensor) -> None:
        if self.keep in KEEP_THE_LOOK:
            raise ValueError(
                f"look asks for another picture's look, but keep is '{self.keep}', which keeps the "
                "source's own. Choose another keep, or disconnect look."
            )
        check_picture(look, 1, "look")
        check_batch("look", len(look), len(self.image), "image")
