"""Replaying a DDPM inversion under a new prompt: FGD Eqs. 3-5."""

import torch.nn.functional as F
from torch import Tensor

from .device import upload
from .trajectory import Trajectory

LIKENESS = 0.3  # a cosine with the recorded noise that fresh noise does not reach


def replay_step(
    trajectory: Trajectory, x: Tensor, change: Tensor, sigma: float, sigma_next: float
) -> Tensor:
    """FGD Eqs. 3-5 with eta = 1, with the noise that takes the source to its next level.

    `change` is the model's prediction less its prediction of the source. The step's mean is linear
    in x and the prediction. So adding the source's residual equals stepping the differences from
    the source, and those are exactly zero when nothing has changed.
    """
    signal, signal_next = trajectory.schedule.signal(sigma), trajectory.schedule.signal(sigma_next)
    kept = (sigma_next / sigma) ** 2 * signal / signal_next if signal else 0.0
    return (
        upload(trajectory.at(sigma_next), x.device)
        + kept * (x - upload(trajectory.at(sigma), x.device))
        + (signal_next - kept * signal) * change
    )


def continues(trajectory: Trajectory, x: Tensor, sigma: float, resumed: bool) -> bool:
    """Whether x comes from an earlier stage, and is not just the source with other noise."""
    if sigma == trajectory.sigmas[0]:
        return False
    noise = x.float().cpu() - trajectory.schedule.signal(sigma) * trajectory.source
    likeness = F.cosine_similarity(noise.flatten(), trajectory.noise_at(sigma).flatten(), 0)
    return bool(noise.abs().max() > 1e-2 and (resumed or likeness > LIKENESS))
