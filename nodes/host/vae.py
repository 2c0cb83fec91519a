"""A VAE as a differentiable decoder."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import comfy.ldm.modules.diffusionmodules.model as autoencoder
import comfy.sd
import torch
from torch import Tensor, nn

from ...frequency.alignment import Decoder, grey
from ...frequency.lean_backward import FrozenConvolution, Recomputed, largest_tile, tiled
from ...frequency.limits import check_finite
from ...frequency.linear_decoder import LinearDecoder, fit_linear_decoder

VAE: TypeAlias = comfy.sd.VAE

BYTES_PER_PIXEL = 7000  # the exact decoder's peak activations, rounded up; a test holds it
RECOMPUTED = (autoencoder.ResnetBlock, autoencoder.AttnBlock, autoencoder.Upsample)

_fitted: WeakKeyDictionary[VAE, LinearDecoder] = WeakKeyDictionary()


def shrink_factor(vae: VAE) -> int:
    """Picture pixels for each latent pixel, along a side."""
    return int(vae.spacial_compression_encode())


def side_multiple(vae: VAE) -> int:
    """A number of picture pixels that every model's patches divide."""
    return 32 if shrink_factor(vae) == 1 else 2 * shrink_factor(vae)


def encode(vae: VAE, pictures: Tensor) -> Tensor:
    """Still pictures to float32 latents on the CPU. A video VAE would take a batch for one clip."""
    parts = pictures.split(1) if vae.latent_dim == 3 else [pictures]
    latent = torch.cat([vae.encode(part) for part in parts]).float().cpu()
    check_finite("vae's output", latent)
    return latent


def decode(vae: VAE, latent: Tensor) -> Tensor:
    pictures = vae.decode(latent).flatten(0, -4).float().cpu()
    check_finite("vae's output", pictures)
    return pictures


def linear_decoder(vae: VAE) -> LinearDecoder:
    """The VAE's linear stand-in. The fit depends on nothing else, so it is made once."""
    if vae not in _fitted:
        _fitted[vae] = fit_linear_decoder(
            lambda picture: encode(vae, picture).flatten(1, -3),
            vae.latent_channels,
            shrink_factor(vae),
        )
    return _fitted[vae]


def check_differentiable(vae: VAE) -> None:
    decoder = getattr(vae.first_stage_model, "decoder", None)
    if type(decoder) is not autoencoder.Decoder or vae.latent_dim != 2:
        raise ValueError(
            "decoder 'exact' needs the image VAE of SD1.5, SD2, SDXL, SD3 or Flux. "
            "Set decoder to 'linear', which serves any vae."
        )


def exact_decoder(vae: VAE, device: torch.device) -> Decoder:
    """The real decoder in float32, unclamped, recomputing each block during the backward pass."""
    with torch.inference_mode(False):
        model = _private_copy(vae.first_stage_model, device)
    return tiled(
        lambda latent: (grey(model.decode(latent).movedim(1, -1)) + 1) / 2, shrink_factor(vae)
    )


def exact_decoder_bytes(vae: VAE, shape: Sequence[int]) -> int:
    weights = sum(4 * p.numel() for p in vae.first_stage_model.decoder.parameters())
    height, width = (side * shrink_factor(vae) for side in shape[-2:])
    return weights + BYTES_PER_PIXEL * largest_tile(shape[0], height, width)


def _private_copy(module: nn.Module, device: torch.device) -> Any:
    """The module less its encoder, with weights of its own that autograd can save.

    The host's weights are inference tensors, which it may offload or cast into reused buffers.
    """
    twin = copy.copy(module)
    vars(twin).update(
        _modules={
            n: _private_copy(m, device) for n, m in module.named_children() if n != "encoder"
        },
        _parameters=_copies(module._parameters, device),
        _buffers=_copies(module._buffers, device),
        comfy_cast_weights=False,
        weight_function=[],
        bias_function=[],
        fused_norm=False,
        # Split attention slices by free memory, so it may not repeat itself when recomputed.
        optimized_attention=autoencoder.pytorch_attention,
    )
    if isinstance(twin, nn.Conv2d):
        return FrozenConvolution(twin)
    if isinstance(twin, RECOMPUTED):
        return Recomputed(twin, stops_early=not isinstance(twin, autoencoder.AttnBlock))
    return twin


def _copies(tensors: Mapping[str, Tensor | None], device: torch.device) -> dict[str, Tensor | None]:
    return {
        name: None if t is None else t.detach().to(device, torch.float32, copy=True)
        for name, t in tensors.items()
    }
