"""The two translation tasks on which the shapes model is scored."""

import os
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..host.wired import Job
from ..paths import CACHE
from . import judge
from .model import conditioning, real_vae
from .world import COLORS, LATENT_SCALE, SHAPES, STYLES, Scene, random_scene, render

TUNING_SEEDS, HELD_OUT_SEEDS = 100_000, 150_000


@dataclass(frozen=True)
class Task:
    job: Job
    wanted: list[Scene]

    def score(self, latent: dict[str, Any]) -> dict[str, float]:
        return judge.score(latent["samples"].cpu() * LATENT_SCALE, self.wanted)

    def marks(self, latent: dict[str, Any]) -> dict[str, Tensor]:
        return judge.marks(latent["samples"].cpu() * LATENT_SCALE, self.wanted)


def restyle(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """The same shape in another style and colour. The pose should stay."""
    wanted = [
        replace(s, style=_other(STYLES, s.style, s, 3), color=_other(COLORS, s.color, s, 4))
        for s in map(random_scene, range(first, first + count))
    ]
    return _task(model, wanted, [scene.prompt for scene in wanted])


def reshape(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """The prompt names only another shape. Style and colour should stay."""
    scenes = map(random_scene, range(first, first + count))
    wanted = [replace(s, shape=_other(SHAPES, s.shape, s, 5)) for s in scenes]
    return _task(model, wanted, [scene.shape for scene in wanted])


def _other(words: tuple[str, ...], word: str, scene: Scene, stream: int) -> str:
    rng = np.random.default_rng([scene.seed, stream])
    return str(rng.choice([other for other in words if other != word]))


def _task(model: Any, wanted: list[Scene], prompts: list[str]) -> Task:
    image, samples = (
        torch.cat(part) for part in zip(*(_source(s.seed) for s in wanted), strict=True)
    )
    job = Job(
        model, real_vae(), image, {"samples": samples}, conditioning(prompts), conditioning([""])
    )
    return Task(job, wanted)


@cache
@torch.inference_mode()
def _source(seed: int) -> tuple[Tensor, Tensor]:
    """A scene's picture and latent. Encoding is slow on a CPU, so latents are kept on disk."""
    image = torch.from_numpy(render(random_scene(seed)))[None]
    path = CACHE / "latents" / f"{seed}.safetensors"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")  # another test worker may be reading
        save_file({"latent": real_vae().encode(image).float().contiguous()}, unfinished)
        unfinished.replace(path)
    return image, load_file(path)["latent"]
