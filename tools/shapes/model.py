"""The shapes models as in-process ComfyUI objects; the UNet at 1/25 of the checkpoint's cost."""

from collections.abc import Sequence
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from ..host.inprocess import call
from . import train_transformer as flux
from .checkpoint import WEIGHTS, context, unet_weights
from .world import WORDS

# isort: split
import comfy.latent_formats
import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.supported_models
from comfy.ldm.flux.model import FluxParams

FLOW_SHIFT = 1.7  # makes a percentage of the schedule about the noise level it is for SD
UNET = {
    "use_checkpoint": False,
    "image_size": 32,
    "use_spatial_transformer": True,
    "legacy": False,
    "adm_in_channels": None,
    "in_channels": 4,
    "out_channels": 4,
    "model_channels": 64,
    "num_res_blocks": [1, 1, 1],
    "transformer_depth": [0, 1, 1],
    "transformer_depth_output": [0, 0, 1, 1, 1, 1],
    "transformer_depth_middle": -1,
    "channel_mult": [1, 2, 2],
    "use_linear_in_transformer": False,
    "context_dim": 768,
    "use_temporal_resblock": False,
    "use_temporal_attention": False,
}
SD15_UNET = UNET | {
    "model_channels": 320,
    "num_res_blocks": [2] * 4,
    "channel_mult": [1, 2, 4, 4],
    "transformer_depth": [1] * 6 + [0] * 2,
    "transformer_depth_output": [1] * 9 + [0] * 3,
    "transformer_depth_middle": 1,
}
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


def randomised(module: torch.nn.Module) -> torch.nn.Module:
    """The host leaves its layers uninitialised."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in module.state_dict().items():
        noise = torch.randn(weight.shape, generator=generator)
        if name.endswith("bias"):
            weight.copy_(0.02 * noise)
        elif weight.squeeze().ndim <= 1:
            weight.fill_(1)
        else:
            weight.copy_(noise / weight[0].numel() ** 0.5)
    return module


def build(family: Any, config: dict[str, Any], dtype: torch.dtype | None = None) -> Any:
    """A MODEL of one of the host's families, in the device's usual precision, weights unset."""
    device = comfy.model_management.get_torch_device()
    settings = family(config)
    settings.set_inference_dtype(dtype or comfy.model_management.unet_dtype(device), None)
    return comfy.model_patcher.ModelPatcher(settings.get_model({}), device, torch.device("cpu"))


@torch.inference_mode()
def shapes_model(prediction: str = "eps", dtype: torch.dtype | None = None) -> Any:
    """The trained network, or the same function re-expressed as a "v" or a "flow" model."""
    model = build(comfy.supported_models.SD15, UNET, dtype)
    unet, trained = model.model.diffusion_model, model.model.model_sampling
    unet.load_state_dict(unet_weights(1))
    predict_noise = unet.forward

    def predict_v(x: Tensor, t: Tensor, **kwargs: Any) -> Tensor:
        ratio = trained.sigma(t).view(-1, 1, 1, 1)
        return (1 + ratio**2).sqrt() * predict_noise(x, t, **kwargs) - ratio * x

    def predict_flow(x: Tensor, t: Tensor, **kwargs: Any) -> Tensor:
        sigma = t.view(-1, 1, 1, 1) / 1000
        ratio = (sigma / (1 - sigma)).clamp(max=float(trained.sigma_max))
        unit = x / torch.hypot(sigma, 1 - sigma)
        noise = predict_noise(unit.to(x.dtype), trained.timestep(ratio.flatten()).float(), **kwargs)
        return (x - (1 + ratio**2).sqrt() * unit + ratio * noise) / sigma

    if prediction == "v":
        unet.forward = predict_v
        return call("ModelSamplingDiscrete", model=model, sampling="v_prediction")
    if prediction == "flow":
        unet.forward = predict_flow
        return call("ModelSamplingSD3", model=model, shift=FLOW_SHIFT)
    return model


@torch.inference_mode()
def shapes_transformer(dtype: torch.dtype = torch.float32) -> Any:
    """Flux's network and schedule (shift 3.16) on SD's latents. No stock loader can detect it."""
    model = build(ShapesFlux, TRANSFORMER, dtype)
    trained = load_file(WEIGHTS.with_name("transformer.safetensors"))
    for name, weight in model.model.diffusion_model.state_dict().items():
        unused = name.startswith("vector_in")  # there is no pooled prompt
        weight.copy_(0 if unused else trained[name.replace("norm.scale", "norm.weight")])
    return model


def is_transformer(model: Any) -> bool:
    return isinstance(model.model.model_config, ShapesFlux)


def conditioning(prompts: Sequence[str], model: Any = None) -> list[Any]:
    """One prompt for each item of a batch, or one for all: for that model, or else the UNet."""
    if model and is_transformer(model):
        tokens = torch.stack([flux.tokens(prompt) for prompt in prompts])
        return [[tokens, {"pooled_output": torch.zeros(1, 1)}]]
    rows = [context([i for i, word in enumerate(WORDS) if word in p]) for p in prompts]
    return [[torch.cat(rows), {}]]
