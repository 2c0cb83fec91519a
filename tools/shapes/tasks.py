"""The translation tasks on which the shapes models are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..host.wired import Job, Latent
from . import judge
from .model import conditioning, is_transformer
from .vae import thrifty_vae
from .world import COLORS, LATENT_SCALE, SHAPES, STYLES, Scene, random_scene, render, silhouette

TUNING_SEEDS, HELD_OUT_SEEDS = 100_000, 150_000
CLEARANCE = 16  # picture pixels between a shape and what counts as its backdrop


@dataclass(frozen=True)
class Task:
    """`wanted` are the exact answers, and `looks` the scenes whose look they take, if any."""

    job: Job
    wanted: list[Scene]
    looks: Sequence[Scene] = ()

    def score(self, latent: Latent) -> dict[str, float]:
        return judge.score(latent["samples"].cpu() * LATENT_SCALE, self.wanted)

    def marks(self, latent: Latent) -> dict[str, Tensor]:
        return judge.marks(latent["samples"].cpu() * LATENT_SCALE, self.wanted)

    def error(self, latent: Latent) -> Tensor:
        """The root mean square distance from the exact answer. It sees burns and ghosts."""
        return self._squared_error(latent).mean((1, 2)).sqrt()

    def drift(self, latent: Latent) -> Tensor:
        """The same, over the backdrop alone."""
        shapes = torch.from_numpy(np.stack([silhouette(scene) for scene in self.wanted])).float()
        clear = F.max_pool2d(shapes, 8 + 2 * CLEARANCE, 8, CLEARANCE) == 0
        return ((self._squared_error(latent) * clear).sum((1, 2)) / clear.sum((1, 2))).sqrt()

    def _squared_error(self, latent: Latent) -> Tensor:
        answers = thrifty_vae().encode(pictures(self.wanted))
        return (LATENT_SCALE * (latent["samples"].cpu() - answers)).square().mean(1)


def pictures(scenes: Sequence[Scene]) -> Tensor:
    return torch.from_numpy(np.stack([render(scene) for scene in scenes]))


def restyle(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """The same shape in another style and colour. The pose should stay."""
    wanted = [_restyled(scene) for scene in _scenes(count, first)]
    return _task(model, wanted, [scene.prompt for scene in wanted])


def recolour(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """Only the subject's colour is asked to change. The backdrop should stay."""
    wanted = [replace(s, color=_other(COLORS, s.color, s, 4)) for s in _scenes(count, first)]
    return _task(model, wanted, [scene.prompt for scene in wanted])


def reshape(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """The prompt names only another shape. Style and colour should stay."""
    wanted = [replace(s, shape=_other(SHAPES, s.shape, s, 5)) for s in _scenes(count, first)]
    return _task(model, wanted, [scene.shape for scene in wanted])


def relook(model: Any, count: int, first: int = TUNING_SEEDS) -> Task:
    """The prompt names only the shape. Style and colour come from a picture of another shape."""
    wanted = [_restyled(scene) for scene in _scenes(count, first)]
    looks = [replace(s, shape=_other(SHAPES, s.shape, s, 6), seed=s.seed + 20_000) for s in wanted]
    return replace(_task(model, wanted, [scene.shape for scene in wanted]), looks=looks)


def _scenes(count: int, first: int) -> list[Scene]:
    return [random_scene(seed) for seed in range(first, first + count)]


def _restyled(s: Scene) -> Scene:
    return replace(s, style=_other(STYLES, s.style, s, 3), color=_other(COLORS, s.color, s, 4))


def _other(words: tuple[str, ...], word: str, scene: Scene, stream: int) -> str:
    rng = np.random.default_rng([scene.seed, stream])
    return str(rng.choice([other for other in words if other != word]))


@torch.inference_mode()
def _task(model: Any, wanted: list[Scene], prompts: list[str]) -> Task:
    vae, image = thrifty_vae(), pictures([random_scene(scene.seed) for scene in wanted])
    positive, empty = conditioning(prompts, model), conditioning([""], model)
    job = Job(model, vae, image, {"samples": vae.encode(image)}, positive, empty)
    return Task(replace(job, cfg=1.0, steps=8) if is_transformer(model) else job, wanted)
