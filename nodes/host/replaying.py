"""The SAMPLER that replays a DDPM inversion: Euler ancestral, with the recorded noise."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import comfy.samplers
import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.change import Tidy
from ...frequency.device import upload
from ...frequency.inversion import replay_step
from ...frequency.schedule import nearest
from ...frequency.trajectory import Trajectory
from .editing import Sampler
from .patches import drop_step_caches
from .run import KEY, Moment, Run

REREAD = f"{KEY}.reread"


@dataclass(frozen=True, eq=False)
class Replay:
    """A replay of a trajectory.

    Attributes:
        check: Refuses a run that the trajectory does not fit.
        first_share: How much of its change the first step takes, for a start between two levels.
        tidy: Revises each step's change, which the paper leaves as it is.
    """

    trajectory: Trajectory
    check: Callable[[Run], None]
    first_share: float = 1.0
    tidy: Tidy | None = None

    def sampler(self) -> Sampler:
        return Sampler(self._sample)

    def _sample(
        self, model: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, disable: bool
    ) -> Tensor:
        run, trajectory = Run.in_sampler(model, x, sigmas, extra_args), self.trajectory
        self.check(run)
        stored = (*trajectory.sigmas, 0.0)
        levels = [stored[nearest(stored, sigma)] for sigma in run.sigmas]
        protected = source = upload(trajectory.source, run.device)
        _as_when_read(model.inner_model, run, source, extra_args["seed"])
        if not self._continues(run, x, levels[0]):
            x = x.float().copy_(trajectory.at(levels[0]))  # in place, or latent edits see a copy
            protected = getattr(model, "latent_image", source)
        for step, (sigma, sigma_next) in enumerate(pairwise(levels)):
            sigma_in = torch.full((len(x),), sigma, device=run.device)
            expected = upload(self._expected(run, sigma), run.device)
            residual = source - expected
            with run.at(Moment(sigma, residual)):
                change = model(x, sigma_in, **extra_args | {"denoise_mask": None}) - expected
            if self.tidy:
                change = self.tidy(change, residual, not sigma_next)
            if step == 0:
                change = self.first_share * change
            if run.noise_mask is not None:
                change = (protected - source).lerp(change, _noise_mask(model, run, sigma_in))
            if callback:
                callback({"i": step, "x": x, "denoised": source + change, "sigma": sigmas[step]})
            x = replay_step(trajectory, x, change, sigma, sigma_next)
        return x

    def _continues(self, run: Run, x: Tensor, sigma: float) -> bool:
        """Whether x comes from an earlier stage, and is not just the source with other noise."""
        trajectory = self.trajectory
        if sigma == trajectory.sigmas[0]:
            return False
        noise = x.float().cpu() - trajectory.schedule.signal(sigma) * trajectory.source
        likeness = F.cosine_similarity(noise.flatten(), trajectory.noise_at(sigma).flatten(), 0)
        return bool(noise.abs().max() > 1e-2 and (run.resumed or likeness > 0.3))

    def _expected(self, run: Run, sigma: float) -> Tensor:
        """The model's prediction of the source, with what each injection adds to it."""
        level, recorded = nearest(self.trajectory.sigmas, sigma), self.trajectory.denoised
        assert recorded is not None
        rereads = [t for t in run.options.get(REREAD, []) if t.noises is self.trajectory.noises]
        return sum((t.denoised[level] - recorded[level] for t in rereads), recorded[level])


def expect(run: Run, reread: Trajectory) -> None:
    """Have a replay of the same noises expect these predictions of the source."""
    run.options.setdefault(REREAD, []).append(reread)


def _as_when_read(guider: Any, run: Run, source: Tensor, seed: int) -> None:
    """A replay subtracts the reading's predictions, so the model must behave as it did then.

    The reading skipped no pass and had no noise mask, which some models take as an input.
    """
    for options in (guider.model_options, run.options):
        drop_step_caches(options["transformer_options"]["wrappers"])
    if run.noise_mask is None:
        return
    for name, prompts in guider.conds.items():
        for prompt in prompts:
            prompt["model_conds"].pop("denoise_mask", None)
        encode = guider.inner_model.extra_conds
        comfy.samplers.encode_model_conds(
            encode, prompts, source, run.device, name, latent_image=source, seed=seed
        )


def _noise_mask(model: Any, run: Run, sigma: Tensor) -> Tensor:
    """The mask at this sigma. Differential Diffusion changes it by the step."""
    mask, adjust = run.noise_mask, run.options.get("denoise_mask_function")
    if adjust:
        context = {"model": model.inner_model, "sigmas": model.sigmas}
        mask = adjust(sigma, mask, extra_options=context)
    assert mask is not None
    return mask.float()
