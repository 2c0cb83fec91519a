"""Tidying a replay's change: the model's prediction less its prediction of the source.

Sizes of a change are in the model's latent space, where pictures have about unit variance.
"""

import torch.nn.functional as F
from torch import Tensor

DRIFT_CHANGE, DRIFT_SHARE = 0.25, 0.5  # faint is below this size, and this share of the largest
GHOST_CHANGE = 0.5
DRIFT_RATIO = 0.75  # of noise to signal; cleaner steps add detail, which is rightly faint


def without_drift(change: Tensor) -> Tensor:
    """A noisy step's change, less what is faint beside its strongest part.

    Guidance amplifies every small preference of the model. Step by step, that would recolour what
    the prompt never mentioned.
    """
    moved = _moved(change)
    faint = (DRIFT_SHARE * moved.amax((-2, -1), keepdim=True)).clamp(1e-6, DRIFT_CHANGE)
    return change * (1 - 1 / (1 + (moved / faint) ** 4))


def without_ghost(change: Tensor, residual: Tensor) -> Tensor:
    """The last step's change, less the source's residual wherever the picture has moved far.

    That residual is the detail that the model missed in the source. It makes a replay exact, but
    over something new it shows as a ghost of the old outlines.
    """
    return change + (-((_moved(change) / GHOST_CHANGE) ** 2)).expm1() * residual


def _moved(change: Tensor) -> Tensor:
    """The root mean square over channels, at its largest among each pixel's neighbours."""
    size = change.square().mean(1, keepdim=True).sqrt()
    return F.max_pool2d(size.flatten(1, -3), 3, 1, 1).view_as(size)
