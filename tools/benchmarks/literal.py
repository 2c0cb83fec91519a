"""The published recipes step for step, in the papers' own notation, on a bare noise predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ..host.wired import Job

# isort: split
import comfy.model_management

from frequency_guided_diffusion.frequency.bands import Band, substitute
from frequency_guided_diffusion.frequency.colour import adain

CLEAN = -1  # the timestep after the last
FBSDIFF_STEPS, FBSDIFF_GUIDED, INVERSION_STEPS, FGD_STEPS = 50, 28, 1000, 64


@dataclass(frozen=True)
class Diffusion:
    """`predict(x, t, cfg)` is the noise in x: under the empty prompt at cfg 0, else the target."""

    predict: Callable[[Tensor, int, float], Tensor]
    sigmas: Tensor

    def scales(self, t: int) -> tuple[float, float]:
        """The roots of alpha bar and of 1 - alpha bar."""
        alpha_bar = 1.0 if t == CLEAN else 1 / (1 + self.sigmas[t].item() ** 2)
        return alpha_bar**0.5, (1 - alpha_bar) ** 0.5

    def clean(self, x: Tensor, noise: Tensor, t: int) -> Tensor:
        signal, spread = self.scales(t)
        return (x - spread * noise) / signal

    def mean(self, x: Tensor, noise: Tensor, t: int, t_next: int, eta: float) -> Tensor:
        """FGD Eq. 4. With eta = 0 it is the DDIM step, in either direction."""
        (a, s), (a_next, s_next) = self.scales(t), self.scales(t_next)
        variance = eta**2 * (s_next / s) ** 2 * (1 - (a / a_next) ** 2)
        return a_next * self.clean(x, noise, t) + max(s_next**2 - variance, 0) ** 0.5 * noise

    def ddim_step(self, x: Tensor, t: int, t_next: int, cfg: float = 0) -> Tensor:
        return self.mean(x, self.predict(x, t, cfg), t, t_next, eta=0)

    def ddim(self, x: Tensor, times: list[int]) -> dict[int, Tensor]:
        path = {times[0]: x}
        for t, t_next in pairwise(times):
            path[t_next] = self.ddim_step(path[t], t, t_next)
        return path


def timesteps(steps: int) -> list[int]:
    return [*(999 - i * 1000 // steps for i in range(steps)), CLEAN]


def invert(diffusion: Diffusion, source: Tensor, steps: int) -> dict[int, Tensor]:
    """FBSDiff Eqs. 1-2."""
    return diffusion.ddim(source, sorted({0, *timesteps(steps)[:-1]}))


def reconstruct(diffusion: Diffusion, source: Tensor) -> dict[int, Tensor]:
    """FBSDiff's guide: a long inversion, sampled back for as far as it guides."""
    noise = invert(diffusion, source, INVERSION_STEPS)[999]
    return diffusion.ddim(noise, timesteps(FBSDIFF_STEPS)[:FBSDIFF_GUIDED])


def fbsdiff(diffusion: Diffusion, guide: dict[int, Tensor], band: Band) -> Tensor:
    """FBSDiff's sampling. The paper guides by a reconstruction, FBSDiff++ by the inversion."""
    x = torch.randn(guide[999].shape, generator=torch.manual_seed(0)).to(guide[999])
    for step, (t, t_next) in enumerate(pairwise(timesteps(FBSDIFF_STEPS))):
        if step < FBSDIFF_GUIDED:
            x = substitute(x, guide[t], band)
        x = diffusion.ddim_step(x, t, t_next, 7.5)
    return x


def fgd_style(diffusion: Diffusion, source: Tensor) -> Tensor:
    """Eqs. 8-10 on DDPM-Edit's schedule: the last 64 of 100 steps, at CFG 15.

    The source prompt is empty here, so its CFG has no effect and is left out of the run.
    """
    times, generator = timesteps(100)[-FGD_STEPS - 1 :], torch.manual_seed(0)
    noised = {}
    for t in times:
        signal, spread = diffusion.scales(t)
        noised[t] = signal * source + spread * torch.randn(source.shape, generator=generator).to(
            source
        )
    x = noised[times[0]]
    for t, t_next in pairwise(times):
        reference = noised[t]
        residual = noised[t_next] - diffusion.mean(
            reference, diffusion.predict(reference, t, 0), t, t_next, 1
        )
        x = adain(substitute(x, reference, Band("fft", 64, up_to=5)), reference)
        x = diffusion.mean(x, diffusion.predict(x, t, 15), t, t_next, 1) + residual
    return x


def of_job(job: Job) -> Diffusion:
    comfy.model_management.load_models_gpu([job.model], force_full_load=True)
    model = job.model.model

    def network(x: Tensor, t: int, prompts: list[Any]) -> tuple[Tensor, ...]:
        batch = x.repeat(len(prompts), 1, 1, 1).to(model.get_dtype())
        context = torch.cat([p[0][0].expand(len(x), -1, -1) for p in prompts]).to(batch)
        times = torch.full((len(batch),), float(t), device=x.device)
        noise = model.diffusion_model(batch, times, context, transformer_options={})
        return tuple(noise.float().split(len(x)))

    def predict(x: Tensor, t: int, cfg: float) -> Tensor:
        if not cfg:
            return network(x, t, [job.empty])[0]
        unconditional, conditional = network(x, t, [job.empty, job.positive])
        return unconditional + cfg * (conditional - unconditional)

    return Diffusion(predict, model.model_sampling.sigmas)


def source_of(job: Job) -> Tensor:
    return job.model.model.process_latent_in(job.latent["samples"]).to(job.model.load_device)
