"""The two inversion nodes."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..frequency.inversion import ddim_invert, ddpm_invert, draw_noises, logarithmic_sigmas
from ..frequency.limits import MAX_STEPS, check_bytes
from ..frequency.trajectory import Trajectory
from .host.evaluation import Conditioning, Prompt, evaluate, levels_at_once
from .host.model import (
    SCHEDULERS,
    Model,
    latent_format,
    latent_layout,
    noise_schedule,
    scheduled_sigmas,
    to_model_space,
)
from .inputs.pictures import check_finite
from .inputs.widgets import (
    CATEGORY,
    STEPS,
    TrajectoryType,
    advanced,
    cfg_input,
    fraction_input,
    seed_input,
)
from .replay import replay_outputs, replay_values

SECOND_ORDER, EULER = "second order", "euler"


def _source_inputs() -> list[io.Input]:
    return [
        io.Model.Input("model", tooltip="The model that will also sample, with its LoRAs."),
        io.Latent.Input("latent", tooltip="The source picture, from VAE Encode."),
    ]


class DDIMInversion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyDDIMInversion",
            display_name="DDIM Inversion",
            category=CATEGORY,
            description="Traces a picture back to the noise that would produce it, for FBSDiff.",
            inputs=[
                *_source_inputs(),
                io.Conditioning.Input("conditioning", tooltip="An empty prompt, as in the paper."),
                io.Int.Input(
                    "steps",
                    default=12,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="One model evaluation each. 20 second-order steps reconstruct as well "
                    "as the paper's 1000 Euler steps; 12 guide as well.",
                ),
                advanced(
                    io.Combo.Input(
                        "method",
                        options=[SECOND_ORDER, EULER],
                        default=SECOND_ORDER,
                        tooltip="Euler with 1000 steps is the paper's recipe.",
                    )
                ),
            ],
            outputs=[TrajectoryType.Output(display_name="trajectory")],
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        latent: dict[str, Any],
        conditioning: Conditioning,
        steps: int,
        method: str,
    ) -> io.NodeOutput:
        source, schedule = _source(model, latent, steps, tensors_per_step=1), noise_schedule(model)
        second_order = method == SECOND_ORDER
        if second_order:
            sigmas = logarithmic_sigmas(schedule, steps)
        else:
            sigmas = _levels(scheduled_sigmas(model, "simple", steps))
        noises = evaluate(
            model,
            Prompt(conditioning, conditioning),
            source,
            sigmas,
            lambda denoise: ddim_invert(denoise, source, schedule, sigmas, second_order),
        )
        check_finite("model's output", noises)
        return io.NodeOutput(Trajectory(latent_format(model), schedule, source, sigmas, noises))


class DDPMInversion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyDDPMInversion",
            display_name="DDPM Inversion",
            category=CATEGORY,
            description="Records the noise that makes the model draw a picture, for FGD. "
            "Its sampler replays that noise under a new prompt.",
            inputs=[
                *_source_inputs(),
                io.Conditioning.Input("positive", tooltip="Describes the source. It may be empty."),
                io.Conditioning.Input("negative", tooltip="The negative prompt; unused at cfg 1."),
                io.Int.Input(
                    "steps",
                    default=STEPS,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="Steps of the inversion, and so of its replay.",
                ),
                advanced(cfg_input(1.0, "Guidance on the source. Any but 1 doubles the cost.")),
                advanced(
                    io.Combo.Input(
                        "scheduler",
                        options=SCHEDULERS,
                        default="simple",
                        tooltip="Spaces the noise levels, as in KSampler.",
                    )
                ),
                fraction_input("denoise", 1.0, "Lower starts from less noise, keeping more.", 0.01),
                seed_input(),
                io.Sigmas.Input(
                    "sigmas", optional=True, tooltip="Replaces steps, scheduler and denoise."
                ),
            ],
            outputs=replay_outputs(),
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        latent: dict[str, Any],
        positive: Conditioning,
        negative: Conditioning,
        steps: int,
        cfg: float,
        scheduler: str,
        denoise: float,
        seed: int,
        sigmas: Tensor | None = None,
    ) -> io.NodeOutput:
        if sigmas is None:
            _check_steps("steps", steps)
            levels = _levels(scheduled_sigmas(model, scheduler, steps, denoise))
        else:
            _check_steps("sigmas", len(sigmas) - 1)
            levels = _levels(sigmas.float().tolist())
        source = _source(model, latent, len(levels), tensors_per_step=2)
        noises = draw_noises(
            source, len(levels), seed, latent.get("batch_index", range(len(source)))
        )
        noised = Trajectory(latent_format(model), noise_schedule(model), source, levels, noises)
        prompt = Prompt(positive, negative, cfg)
        denoised = evaluate(
            model,
            prompt,
            source,
            levels,
            lambda denoiser: ddpm_invert(denoiser, noised, levels_at_once(model, prompt, source)),
        )
        check_finite("model's output", denoised)
        return io.NodeOutput(*replay_values(replace(noised, denoised=denoised)))


def _source(model: Model, latent: dict[str, Any], steps: int, tensors_per_step: int) -> Tensor:
    """The LATENT input, checked, in the model's space."""
    samples, (channels, axes) = latent["samples"], latent_layout(model)
    remedy = "Connect a picture encoded by this model's VAE."
    if samples.is_nested or samples.ndim < 4:
        raise ValueError(f"latent holds audio or several streams, not a picture. {remedy}")
    if axes == 3 and samples.ndim == 4:
        samples = samples.unsqueeze(2)
    if (samples.shape[1], samples.ndim - 2) != (channels, axes):
        raise ValueError(
            f"latent has shape {list(samples.shape)}, but the model takes {channels} channels "
            f"on {axes} axes. {remedy}"
        )
    _check_steps("steps", steps)
    size = 4 * samples.numel() * (1 + steps * tensors_per_step)
    check_bytes(size, "The trajectory", "Use fewer steps, or a smaller latent or batch.")
    check_finite("latent", samples)
    if not samples.any():
        raise ValueError(f"latent is empty. {remedy}")
    return to_model_space(model, samples.to("cpu", torch.float32, copy=True))


def _check_steps(name: str, steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise ValueError(f"{name} asks for {max(steps, 0)} steps. Use 1 to {MAX_STEPS}.")


def _levels(sigmas: list[float]) -> tuple[float, ...]:
    """The distinct positive levels of a schedule."""
    falling = all(math.inf > high >= low for high, low in pairwise(sigmas))
    if not falling or sigmas[0] <= 0 or sigmas[-1] != 0:
        raise ValueError(
            "sigmas must fall to 0. Connect a scheduler's whole output, unflipped; to sample in "
            "stages, split the sigmas that this node puts out."
        )
    return tuple(sigma for sigma in dict.fromkeys(sigmas) if sigma)
