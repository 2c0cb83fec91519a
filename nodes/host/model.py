"""What a MODEL says about its latents and noise levels."""

from typing import TypeAlias

import comfy.model_management
import comfy.model_patcher
import comfy.model_sampling
import comfy.samplers
import torch
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from torch import Tensor

from ...frequency.schedule import NoiseSchedule

Model: TypeAlias = comfy.model_patcher.ModelPatcher
SCHEDULERS: list[str] = comfy.samplers.SCHEDULER_NAMES

# In 0.3.75, latent formats do not state their factor.
FACTORS = {"ChromaRadiance": 1, "Flux2": 16, "Wan22": 16, "HunyuanVideo15": 16}
FACTORS |= {"HunyuanImage21": 32, "LTXV": 32}


def noise_schedule(model: Model) -> NoiseSchedule:
    sampling = model.get_model_object("model_sampling")
    if any("IMG_TO_IMG" in kind.__name__ for kind in type(sampling).__mro__):
        raise ValueError(
            "model maps pictures to pictures without noise, so it has no trajectory. "
            "Use a text-to-image diffusion or flow model."
        )
    flow = isinstance(sampling, comfy.model_sampling.CONST)
    noise_scale = getattr(sampling, "noise_scale", 1.0) if flow else 1.0
    return NoiseSchedule(flow, float(sampling.sigma_max), noise_scale)


def scheduled_sigmas(model: Model, scheduler: str, steps: int, denoise: float = 1.0) -> list[float]:
    """The schedule that KSampler would use."""
    sampling = model.get_model_object("model_sampling")
    sigmas = comfy.samplers.calculate_sigmas(sampling, scheduler, int(steps / denoise))
    return list(sigmas[-(steps + 1) :].float().tolist())


def percent_to_sigma(model: Model, percent: float) -> float:
    return float(model.get_model_object("model_sampling").percent_to_sigma(percent))


def latent_format(model: Model) -> str:
    return type(model.get_model_object("latent_format")).__name__


def latent_layout(model: Model) -> tuple[int, int]:
    """The channels of the model's latents, and how many axes follow them."""
    space = model.get_model_object("latent_format")
    return space.latent_channels, space.latent_dimensions


def latent_factor(model: Model) -> int:
    """Picture pixels for each latent pixel, along a side."""
    space = model.get_model_object("latent_format")
    return getattr(space, "spacial_downscale_ratio", FACTORS.get(latent_format(model), 8))


def is_unet(model: Model) -> bool:
    return isinstance(model.get_model_object("diffusion_model"), UNetModel)


def family_names(model: Model) -> list[str]:
    """What it may be called, from the most particular name to the most general."""
    config = model.model.model_config
    kinds = [kind.__name__ for kind in type(config).__mro__]
    layout = f"{latent_format(model)} {'UNet' if is_unet(model) else 'transformer'}"
    sized = [f"{kind}, {config.unet_config.get('dim')} wide" for kind in kinds]
    v = [f"{layout}, v-prediction"] if model.model.model_type.name == "V_PREDICTION" else []
    return [*v, layout, *sized, kinds[0].removeprefix("Nunchaku")]


def compute_device() -> torch.device:
    return comfy.model_management.get_torch_device()


def feature_bytes(model: Model) -> int:
    """Of one number, as the network computes it."""
    return (model.model.manual_cast_dtype or model.model.get_dtype()).itemsize


def as_noise_mask(model: Model, cells: Tensor) -> Tensor:
    """A mask of (batch, h, w), in the form that the host takes for this model's latents."""
    return cells.unflatten(0, (-1, *[1] * (latent_layout(model)[1] - 1)))


def to_model_space(model: Model, latent: Tensor) -> Tensor:
    return model.get_model_object("latent_format").process_in(latent)


def to_vae_space(model: Model, latent: Tensor) -> Tensor:
    return model.get_model_object("latent_format").process_out(latent)
