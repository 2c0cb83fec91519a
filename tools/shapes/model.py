"""The shapes models as in-process ComfyUI objects; the UNet at 1/25 of the checkpoint's cost."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..host.inprocess import call
from . import train_transformer as flux
from .checkpoint import WEIGHTS, context, unet_weights
from .world import WORDS

# isort: split
import comfy.supported_models

from .networks import ShapesFlux, build, trained_transformer, transformer_conditioning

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


def shapes_transformer(dtype: torch.dtype = torch.float32) -> Any:
    return trained_transformer(WEIGHTS.with_name("transformer.safetensors"), dtype)


def is_transformer(model: Any) -> bool:
    return isinstance(model.model.model_config, ShapesFlux)


def conditioning(prompts: Sequence[str], model: Any = None) -> list[Any]:
    """One prompt for each item of a batch, or one for all: for that model, or else the UNet."""
    if model and is_transformer(model):
        return transformer_conditioning([flux.tokens(prompt) for prompt in prompts])
    rows = [context([i for i, word in enumerate(WORDS) if word in p]) for p in prompts]
    return [[torch.cat(rows), {}]]
