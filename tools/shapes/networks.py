"""MODELs built from a configuration, for a host that is already running."""

from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.model_management
import comfy.model_patcher
import comfy.supported_models
import torch
from comfy.ldm.flux.model import FluxParams
from safetensors.torch import load_file
from torch import Tensor

from . import train_transformer as flux
from .world import WORDS

TRANSFORMER = {
    "image_model": "flux",
    "in_channels": 4,
    "out_channels": 4,
    "vec_in_dim": 1,
    "context_in_dim": len(WORDS),
    "hidden_size": flux.WIDTH,
    "mlp_ratio": 4.0,
    "num_heads": flux.HEADS,
    "depth": flux.DOUBLE,
    "depth_single_blocks": flux.SINGLE,
    "axes_dim": list(flux.AXES),
    "theta": flux.THETA,
    "patch_size": 2,
    "qkv_bias": True,
    "guidance_embed": True,
} | ({"txt_ids_dims": []} if "txt_ids_dims" in FluxParams.__annotations__ else {})


class ShapesFlux(comfy.supported_models.Flux):
    latent_format = comfy.latent_formats.SD15


def build(family: Any, config: dict[str, Any], dtype: torch.dtype | None = None) -> Any:
    """A MODEL of one of the host's families, in the device's usual precision, weights unset."""
    device = comfy.model_management.get_torch_device()
    settings = family(config)
    settings.set_inference_dtype(dtype or comfy.model_management.unet_dtype(device), None)
    return comfy.model_patcher.ModelPatcher(settings.get_model({}), device, torch.device("cpu"))


@torch.inference_mode()
def trained_transformer(weights: Path, dtype: torch.dtype = torch.float32) -> Any:
    """Flux's network and schedule (shift 3.16) on SD's latents. No stock loader can detect it."""
    model, trained = build(ShapesFlux, TRANSFORMER, dtype), load_file(weights)
    for name, weight in model.model.diffusion_model.state_dict().items():
        unused = name.startswith("vector_in")  # there is no pooled prompt
        weight.copy_(0 if unused else trained[name.replace("norm.scale", "norm.weight")])
    return model


def transformer_conditioning(tokens: list[Tensor]) -> list[Any]:
    return [[torch.stack(tokens), {"pooled_output": torch.zeros(1, 1)}]]
