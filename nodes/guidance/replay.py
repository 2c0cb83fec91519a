"""The SAMPLER and SIGMAS that replay a trajectory, fresh from the inversion or from a file."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ...frequency.device import upload
from ...frequency.replay import Stepping, continues
from ...frequency.schedule import nearest, same_level
from ...frequency.trajectory import Trajectory
from ..host.editing import Sampler
from ..host.replaying import as_when_read, noise_mask_at, references_in_use
from ..host.run import KEY, Moment, Run
from ..inputs.widgets import TrajectoryType
from .fit import check_run

REREAD = f"{KEY}.reread"


@dataclass(frozen=True, eq=False)
class Replay:
    trajectory: Trajectory
    stepping: Stepping = field(default_factory=Stepping)

    def sampler(self) -> Sampler:
        return Sampler(self._sample)

    def _sample(
        self, model: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, disable: bool
    ) -> Tensor:
        run, trajectory = Run.in_sampler(model, x, sigmas, extra_args), self.trajectory
        _check_replay(trajectory, run)
        _check_references(trajectory, references_in_use(model.inner_model))
        stored = (*trajectory.sigmas, 0.0)
        levels = [stored[nearest(stored, sigma)] for sigma in run.sigmas]
        protected = source = upload(trajectory.source, run.device)
        as_when_read(model.inner_model, run, source, extra_args["seed"])
        if not continues(trajectory, x, levels[0], run.resumed):
            x = x.float().copy_(trajectory.at(levels[0]))  # in place, or latent edits see a copy
            protected = getattr(model, "latent_image", source)
        for step, (sigma, sigma_next) in enumerate(pairwise(levels)):
            sigma_in = torch.full((len(x),), sigma, device=run.device)
            expected = upload(self._expected(run, sigma), run.device)
            residual = source - expected
            with run.at(Moment(sigma, residual)):
                change = model(x, sigma_in, **extra_args | {"denoise_mask": None}) - expected
            if step == 0:
                first = change
            change = self.stepping.filtered(change, residual, first)
            if step == 0:
                change = self.stepping.first_share * change
            if run.noise_mask is not None:
                change = (protected - source).lerp(change, noise_mask_at(model, run, sigma_in))
            if callback:
                callback({"i": step, "x": x, "denoised": source + change, "sigma": sigmas[step]})
            x = self.stepping.step(trajectory, x, change, sigma, sigma_next)
        return x

    def _expected(self, run: Run, sigma: float) -> Tensor:
        """The model's prediction of the source, with what each injection adds to it."""
        level, recorded = nearest(self.trajectory.sigmas, sigma), self.trajectory.denoised
        assert recorded is not None
        rereads = [t for t in run.options.get(REREAD, []) if t.noises is self.trajectory.noises]
        return sum((t.denoised[level] - recorded[level] for t in rereads), recorded[level])


def expect(run: Run, reread: Trajectory) -> None:
    """Have a replay of the same noises expect these predictions of the source."""
    run.options.setdefault(REREAD, []).append(reread)


def replay_outputs() -> list[io.Output]:
    return [
        TrajectoryType.Output(display_name="trajectory"),
        io.Sampler.Output(display_name="sampler", tooltip="Replays the recorded noise."),
        io.Sigmas.Output(display_name="sigmas", tooltip="The levels that the sampler can replay."),
    ]


def replay_values(trajectory: Trajectory) -> tuple[Trajectory, Sampler, Tensor]:
    return trajectory, Replay(trajectory).sampler(), torch.tensor([*trajectory.sigmas, 0.0])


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


def _check_references(trajectory: Trajectory, count: int) -> None:
    """An edit model predicts its reference's detail, which a replay would then add again."""
    if count and trajectory.references == 0:
        raise ValueError(
            "positive has reference latents, but DDPM Inversion read the source without them, so "
            "its detail would count twice. Give the inversion's prompt the same references, or use "
            "Frequency Translate."
        )
