"""Encode the training pictures: python -m tools.shapes.encode COUNT latents.pt"""

import sys

import numpy as np
import torch
from diffusers import AutoencoderKL

from .world import LATENT_SCALE, random_scene, render

BATCH = 8


@torch.no_grad()
def main(count: int, path: str) -> None:
    vae = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    vae = vae.bfloat16().to(memory_format=torch.channels_last)
    latents = []
    for start in range(0, count, BATCH):
        pictures = np.stack([render(random_scene(seed)) for seed in range(start, start + BATCH)])
        pixels = torch.from_numpy(pictures).permute(0, 3, 1, 2) * 2 - 1
        latents.append(vae.encode(pixels.bfloat16()).latent_dist.mean.float() * LATENT_SCALE)
        if start % 400 == 0 or start + BATCH >= count:
            torch.save(torch.cat(latents), path)
            print(start + BATCH, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
