"""SAMPLER objects: one that edits the latent before each step of another, and the DDPM replay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import comfy.samplers
import torch
from torch import Tensor

from ...frequency.inversion import replay_step
from ...frequency.schedule import nearest, same_level
from ...frequency.trajectory import Trajectory
from .model import Model, noise_schedule

Sampler: TypeAlias = comfy.samplers.KSAMPLER

# These hand the model a rescaled copy of the latent, or choose their own sigmas.
UNEDITABLE = {
    "sample_unipc": "uni_pc",
    "sample_unipc_bh2": "uni_pc_bh2",
    "dpm_fast_function": "dpm_fast",
    "dpm_adaptive_function": "dpm_adaptive",
}


@dataclass(frozen=True)
class Run:
    """One sampling run, just before its first step.

    `resumed` means that no noise was added, as in the second of two KSamplerAdvanced stages.
    """

    model: Model
    sigmas: list[float]
    shape: torch.Size
    device: torch.device
    resumed: bool


Edit = Callable[[Tensor, float], Tensor]
"""A tensor and its sigma, to what replaces it."""

Plan = Callable[[Run], Edit]
"""Checks a run and prepares its edit. Whatever the edit holds on the device dies with the run."""


def editing(sampler: Sampler, plan: Plan) -> Sampler:
    """The sampler, with the planned edit applied to its latent before each step."""
    if not isinstance(sampler, comfy.samplers.KSAMPLER):
        raise ValueError(
            f"sampler is a {type(sampler).__name__}, whose latent cannot be edited between steps. "
            "Use one from KSamplerSelect."
        )
    if name := UNEDITABLE.get(getattr(sampler.sampler_function, "__name__", "")):
        raise _uneditable(f"sampler {name}")

    def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        run = _describe(model, x, sigmas)
        proxy = _EditingModel(model, plan(run), run.sigmas[:-1])
        # A half-precision latent would round the sigmas by which the proxy knows a step.
        x = sampler.sampler_function(proxy, x.float(), sigmas, **options)
        if len(sigmas) > 1 and not proxy.edits:
            raise _uneditable("This sampler")
        return x

    return Sampler(sample, sampler.extra_options, sampler.inpaint_options)


def replaying(trajectory: Trajectory, check: Callable[[Run], None]) -> Sampler:
    """Euler ancestral, with the noise that a DDPM inversion recorded."""

    def replay(
        model: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, disable: bool
    ) -> Tensor:
        run = _describe(model, x, sigmas)
        check(run)
        stored = (*trajectory.sigmas, 0.0)
        levels = [stored[nearest(stored, sigma)] for sigma in run.sigmas]
        clean = torch.allclose(model.latent_image.cpu().float(), trajectory.source, atol=1e-2)
        if levels[0] == stored[0] or clean or not run.resumed:
            x = trajectory.at(levels[0]).to(run.device)
        else:  # a noise mask is to protect the source, not the noisy latent of the stage before
            model.latent_image = trajectory.source.to(run.device)
        for step, sigma in enumerate(levels[:-1]):
            # Under a noise mask, the host shows the model the protected area with this noise.
            model.noise = trajectory.noise_at(sigma).to(run.device)
            sigma_in = torch.full((len(x),), sigma, device=run.device)
            denoised = model(x, sigma_in, **extra_args)
            if callback:
                callback({"i": step, "x": x, "denoised": denoised, "sigma": sigmas[step]})
            mask = _noise_mask(model, sigma_in, extra_args)
            x = replay_step(trajectory, x, denoised, sigma, levels[step + 1], mask)
        return x

    return Sampler(replay)


class _EditingModel:
    """Stands in for a sampler's model, and edits x in place so that the sampler keeps the edit."""

    def __init__(self, model: Any, edit: Edit, sigmas: list[float]) -> None:
        vars(self).update(_model=model, _edit=edit, _sigmas=sigmas, edits=[])

    def __call__(self, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        level = float(sigma.flatten()[0])
        scheduled = self._sigmas[nearest(self._sigmas, level)]
        if same_level(level, scheduled):  # between levels, x is a solver's scratch copy
            x.copy_(self._edit(x, scheduled))
            self.edits.append(scheduled)
        return self._model(x, sigma, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)


def _describe(model: Any, x: Tensor, sigmas: Tensor) -> Run:
    patcher, levels = model.inner_model.model_patcher, sigmas.tolist()
    noiseless = noise_schedule(patcher).signal(levels[0]) * model.latent_image
    resumed = torch.allclose(x.float(), noiseless.float(), rtol=1e-2, atol=1e-4)
    return Run(patcher, levels, x.shape, x.device, resumed)


def _noise_mask(model: Any, sigma: Tensor, extra_args: Any) -> Tensor | None:
    """The mask that the host used at this sigma. Differential Diffusion changes it by the step."""
    mask = extra_args["denoise_mask"]
    adjust = extra_args["model_options"].get("denoise_mask_function")
    if mask is not None and adjust:
        mask = adjust(
            sigma, mask, extra_options={"model": model.inner_model, "sigmas": model.sigmas}
        )
    return mask if mask is None else mask.float()


def _uneditable(sampler: str) -> ValueError:
    return ValueError(
        f"{sampler} does not let frequency guidance edit the latent between its steps. "
        "Choose another sampler, such as euler or dpmpp_2m."
    )
