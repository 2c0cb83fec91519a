"""Frequency Translate and the baselines that it is compared with, from a job to a latent."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ..host.inprocess import call
from ..host.wired import Job, Latent

# isort: split
import comfy.samplers

from frequency_guided_diffusion.nodes.guidance.memo import memo
from frequency_guided_diffusion.nodes.host.model import noise_schedule, scheduled_sigmas

Recipe = Callable[[Job], Latent]

FLOWEDIT_SOURCE_GUIDANCE = 1.5  # the paper's, on Flux


def translate(job: Job, **widgets: Any) -> Latent:
    return job.translate(**widgets)[0]


def unread(job: Job) -> Job:
    """The job, with all that has been read or sampled forgotten."""
    memo.clear()
    return job


def at_guidance(conditioning: Any, guidance: float) -> Any:
    """A model without embedded guidance ignores it."""
    return call("FluxGuidance", conditioning=conditioning, guidance=guidance)


def plain(job: Job, **widgets: Any) -> Latent:
    empty = {"samples": torch.zeros_like(job.latent["samples"])}
    return job.ksampler(latent_image=empty, **widgets)


def img2img(job: Job, denoise: float) -> Latent:
    return job.custom(comfy.samplers.sampler_object("euler"), _tail(job, denoise))


def flowedit(job: Job, denoise: float, source_guidance: float = FLOWEDIT_SOURCE_GUIDANCE) -> Latent:
    """Kulikov et al. 2024, Algorithm 1, with one draw a step and no plain steps at the end.

    An eps model is a flow under a change of variables that leaves these steps as they are.
    The source is read without CFG, which would change nothing where its prompt is the negative.
    """
    schedule, generator = noise_schedule(job.model), torch.Generator().manual_seed(job.seed)
    guider = comfy.samplers.CFGGuider(job.model)
    described = at_guidance(job.described or job.empty, source_guidance)
    guider.inner_set_conds({"positive": job.positive, "negative": job.empty, "source": described})

    def velocity(x: Tensor, sigma: float, prompt: str, cfg: float) -> Tensor:
        levels, conds = x.new_full([len(x)], sigma), guider.conds
        denoised = comfy.samplers.sampling_function(
            guider.inner_model,
            x,
            levels,
            conds["negative"],
            conds[prompt],
            cfg,
            guider.model_options,
        )
        return (x - denoised) / sigma

    def sample(model: Any, _: Tensor, sigmas: Tensor, **__: Any) -> Tensor:
        edited = source = model.latent_image
        for sigma, sigma_next in pairwise(sigmas.tolist()):
            noise = torch.randn(source.shape, generator=generator).to(source)
            noised = schedule.noised(source, noise, sigma)
            towards = velocity(noised + edited - source, sigma, "positive", job.cfg)
            edited = edited + (sigma_next - sigma) * (
                towards - velocity(noised, sigma, "source", 1)
            )
        return edited

    latent, sampler = job.latent["samples"], comfy.samplers.KSAMPLER(sample)
    result = guider.sample(torch.zeros_like(latent), latent, sampler, _tail(job, denoise))
    return {"samples": result.cpu()}


def _tail(job: Job, denoise: float) -> Tensor:
    """That share of the schedule in that share of the steps. KSampler would round the start."""
    fine = scheduled_sigmas(job.model, "simple", 1000)[-round(1000 * denoise) - 1 :]
    steps = math.ceil(round(job.steps * denoise, 6))
    return torch.tensor([fine[(len(fine) - 1) * step // steps] for step in range(steps + 1)])
