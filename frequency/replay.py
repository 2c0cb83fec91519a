"""Replaying a DDPM inversion under a new prompt: FGD Eqs. 3-5.

A step's *change* is the model's prediction less its prediction of the source. Its size is in the
model's latent space, where pictures have about unit variance.
"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from .device import upload
from .filters import ramp
from .trajectory import Trajectory

LIKENESS = 0.3  # a cosine with the recorded noise that fresh noise does not reach
DRIFT_CHANGE, DRIFT_SHARE = 0.5, 0.4  # a change is faint below this size and share of the largest
LOCAL, WHOLE, BEGAN_WHOLE = 0.25, 0.38, 0.45  # a change's mean size over its largest
SUBTLE, STRONG = 0.6, 0.9  # its largest size; beside a subtle change nothing counts as drift
GHOST_CHANGE = 0.5  # the size of a change beyond which something new is being drawn


@dataclass(frozen=True)
class Stepping:
    """How a replay steps. The defaults are the paper's.

    Attributes:
        ancestral: Whether a step is DDPM's. Otherwise it is FlowEdit's, which follows the change
            without amplifying it.
        drift_filter: How much of a faint change is dropped, from 0 to 1.
        ghost_filter: Whether the source's finest detail is dropped where the picture has changed.
        first_share: How much of its change the first step takes, for a start between two levels.
    """

    ancestral: bool = True
    drift_filter: float = 0.0
    ghost_filter: bool = False
    first_share: float = 1.0

    def filtered(self, change: Tensor, residual: Tensor, first: Tensor) -> Tensor:
        """`residual` is the source less its prediction, and `first` the first step's change.

        An edit that began as one of the whole picture stays one, whatever is drawn later.
        """
        if self.drift_filter:
            share = self.drift_filter * ramp(_spread(nearby_size(first)), BEGAN_WHOLE, WHOLE)
            change = change.lerp(without_drift(change), share)
        return without_ghost(change, residual) if self.ghost_filter else change

    def step(
        self, trajectory: Trajectory, x: Tensor, change: Tensor, sigma: float, sigma_next: float
    ) -> Tensor:
        """To the next level, with the noise that takes the source there.

        The step's mean is linear in x and the prediction. So adding that noise equals stepping the
        differences from the source, and those are exactly zero when nothing has changed.
        """
        signal, signal_next = map(trajectory.schedule.signal, (sigma, sigma_next))
        kept = sigma_next / sigma
        if self.ancestral:
            kept = kept**2 * signal / signal_next if signal else 0.0
        return (
            upload(trajectory.at(sigma_next), x.device)
            + kept * (x - upload(trajectory.at(sigma), x.device))
            + (signal_next - kept * signal) * change
        )


def without_drift(change: Tensor) -> Tensor:
    """A strong, local change, less its parts that are faint beside the strongest.

    Guidance amplifies every small preference of the model. Step by step, that would alter what the
    prompt never mentioned. A change that is spread over the whole picture stays as it is.
    """
    size = nearby_size(change)
    largest = size.amax((-2, -1), keepdim=True)
    local = ramp(_spread(size), WHOLE, LOCAL)
    local *= ramp(largest, SUBTLE, STRONG)
    faint = (local * (DRIFT_SHARE * largest).clamp(max=DRIFT_CHANGE)).clamp(min=1e-6)
    return change - change / (1 + (size / faint) ** 4)


def without_ghost(change: Tensor, residual: Tensor) -> Tensor:
    """A change, less the source's residual wherever the picture has moved far.

    That residual is the detail that the model missed in the source. It makes a replay exact, but
    over something new it shows as a ghost of the old outlines.
    """
    return change + (-((nearby_size(change) / GHOST_CHANGE) ** 2)).expm1() * residual


def nearby_size(change: Tensor) -> Tensor:
    """The root mean square over channels, at its largest among each pixel's neighbours."""
    size = change.square().mean(1, keepdim=True).sqrt()
    return F.max_pool2d(size.flatten(1, -3), 3, 1, 1).view_as(size)


def _spread(size: Tensor) -> Tensor:
    return size.mean((-2, -1), keepdim=True) / size.amax((-2, -1), keepdim=True).clamp(min=1e-9)


def continues(trajectory: Trajectory, x: Tensor, sigma: float, resumed: bool) -> bool:
    """Whether x comes from an earlier stage, and is not just the source with other noise."""
    if sigma == trajectory.sigmas[0]:
        return False
    noise = x.float().cpu() - trajectory.schedule.signal(sigma) * trajectory.source
    likeness = F.cosine_similarity(noise.flatten(), trajectory.noise_at(sigma).flatten(), 0)
    return bool(noise.abs().max() > 1e-2 and (resumed or likeness > LIKENESS))
