"""Encode the training pictures: python -m tools.shapes.encode COUNT latents.pt"""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor

from .world import LATENT_SCALE, random_scene, render

BATCH = 8


@cache
def _vae() -> Any:
    vae = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    return vae.bfloat16().to(memory_format=torch.channels_last)


@torch.no_grad()
def encode(pictures: Sequence[np.ndarray]) -> Tensor:
    """To the model's latent space."""
    pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) * 2 - 1
    return _vae().encode(pixels.bfloat16()).latent_dist.mean.float() * LATENT_SCALE


def main(count: int, path: str) -> None:
    latents = []
    for start in range(0, count, BATCH):
        latents.append(encode([render(random_scene(seed)) for seed in range(start, start + BATCH)]))
        if start % 400 == 0 or start + BATCH >= count:
            torch.save(torch.cat(latents), path)
            print(start + BATCH, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
