"""The SAMPLER and SIGMAS that replay a trajectory, fresh from the inversion or from a file."""

from functools import partial
from itertools import pairwise

import torch
from comfy_api.latest import io
from torch import Tensor

from ...frequency.change import Tidy
from ...frequency.schedule import nearest, same_level
from ...frequency.trajectory import Trajectory
from ..host.editing import Sampler
from ..host.replaying import Replay
from ..host.run import Run
from ..inputs.widgets import TrajectoryType
from .fit import check_run


def replay_outputs() -> list[io.Output]:
    return [
        TrajectoryType.Output(display_name="trajectory"),
        io.Sampler.Output(display_name="sampler", tooltip="Replays the recorded noise."),
        io.Sigmas.Output(display_name="sigmas", tooltip="The levels that the sampler can replay."),
    ]


def replay_values(trajectory: Trajectory) -> tuple[Trajectory, Sampler, Tensor]:
    return trajectory, replay_sampler(trajectory), torch.tensor([*trajectory.sigmas, 0.0])


def replay_sampler(
    trajectory: Trajectory, first_share: float = 1.0, tidy: Tidy | None = None
) -> Sampler:
    return Replay(trajectory, partial(_check_replay, trajectory), first_share, tidy).sampler()


def _check_replay(trajectory: Trajectory, run: Run) -> None:
    if not trajectory.replayable:
        raise ValueError(
            "sampler cannot replay a trajectory from DDIM Inversion. "
            "Take the sampler from KSamplerSelect, or invert with DDPM Inversion."
        )
    check_run(trajectory, run)
    if run.shape[0] != len(trajectory.source):
        raise ValueError(
            f"latent_image holds {run.shape[0]} pictures, but replaying one trajectory would make "
            "them all alike. Put Repeat Latent Batch before DDPM Inversion."
        )
    stored = (*trajectory.sigmas, 0.0)
    recorded = all(same_level(sigma, stored[nearest(stored, sigma)]) for sigma in run.sigmas)
    if not recorded or any(high <= low for high, low in pairwise(run.sigmas)):
        raise ValueError(
            "sigmas are not the falling levels that DDPM Inversion recorded. Connect its sigmas "
            "output, whole or split, or give your schedule to its sigmas input."
        )
