"""SD's real VAE, and a thrifty one for work that the judge scores on latents."""

import hashlib
import os
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..host import inprocess  # noqa: F401  (starts the host)
from ..paths import CACHE
from .checkpoint import vae_weights
from .world import LATENT_SCALE

# isort: split
import comfy.latent_formats
import comfy.sd


class CachingVAE(comfy.sd.VAE):
    """On a CPU the VAE costs more than the small models. This one keeps its latents on disk."""

    def encode(self, pictures: Tensor) -> Tensor:
        return torch.cat([self._encode_one(picture) for picture in pictures.split(1)])

    def _encode_one(self, picture: Tensor) -> Tensor:
        digest = hashlib.sha256(picture.float().cpu().numpy().tobytes()).hexdigest()
        path = CACHE / "latents" / f"{picture.shape[2]}-{digest[:24]}.safetensors"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{os.getpid()}")  # another test worker may be reading
            save_file({"latent": super().encode(picture).float().cpu().contiguous()}, unfinished)
            unfinished.replace(path)
        return load_file(path)["latent"]


class ThriftyVAE(CachingVAE):
    """It decodes only as the host's previews do."""

    def decode(self, latent: Tensor) -> Tensor:
        colours = torch.tensor(comfy.latent_formats.SD15().latent_rgb_factors)
        preview = F.interpolate(LATENT_SCALE * latent, scale_factor=8).movedim(1, -1) @ colours
        return (preview / 2 + 0.5).clamp(0, 1)


@cache
@torch.inference_mode()
def real_vae() -> Any:
    return comfy.sd.VAE(sd=vae_weights())


@cache
@torch.inference_mode()
def caching_vae() -> Any:
    return CachingVAE(sd=vae_weights())


@cache
@torch.inference_mode()
def thrifty_vae() -> Any:
    return ThriftyVAE(sd=vae_weights())
