"""Tidying a replay's change: the model's prediction less its prediction of the source.

Sizes of a change are in the model's latent space, where pictures have about unit variance.
"""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

Tidy = Callable[[Tensor, Tensor, bool], Tensor]
"""A change, the source less its prediction, and whether the step is the last, to a change."""

DRIFT_CHANGE, DRIFT_SHARE = 0.25, 0.5  # faint is below this size, and this share of the largest
GHOST_CHANGE = 0.5


def tidied(change: Tensor, residual: Tensor, last: bool, new_subject: bool = False) -> Tensor:
    """A `new_subject` sheds the ghost of the old one at every step, and not only at the last."""
    if not last:
        change = without_drift(change)
    return without_ghost(change, residual) if last or new_subject else change


def without_drift(change: Tensor) -> Tensor:
    """A step's change, less its shift of colour wherever it is faint beside its strongest part.

    Guidance amplifies every small preference of the model. Step by step, that would recolour what
    the prompt never mentioned. Fine detail is rightly faint, and stays.
    """
    moved = nearby_size(change)
    faint = (DRIFT_SHARE * moved.amax((-2, -1), keepdim=True)).clamp(1e-6, DRIFT_CHANGE)
    shift = F.avg_pool2d(change.flatten(1, -3), 3, 1, 1, count_include_pad=False).view_as(change)
    return change - shift / (1 + (moved / faint) ** 4)


def without_ghost(change: Tensor, residual: Tensor) -> Tensor:
    """A step's change, less the source's residual wherever the picture has moved far.

    That residual is the detail that the model missed in the source. It makes a replay exact, but
    over something new it shows as a ghost of the old outlines.
    """
    return change + (-((nearby_size(change) / GHOST_CHANGE) ** 2)).expm1() * residual


def nearby_size(change: Tensor) -> Tensor:
    """The root mean square over channels, at its largest among each pixel's neighbours."""
    size = change.square().mean(1, keepdim=True).sqrt()
    return F.max_pool2d(size.flatten(1, -3), 3, 1, 1).view_as(size)
