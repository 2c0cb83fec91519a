"""Edits of scikit-image's photographs, on which the scenes models were not trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from torch import Tensor

from ..host.wired import Job, Latent
from ..shapes.tasks import TUNING_SEEDS
from ..shapes.vae import caching_vae
from ..shapes.world import LATENT_SCALE, SIZE
from . import judge, world
from .model import conditioning, scenes_model
from .world import COLORS, STYLES, Thing

# isort: split
from frequency_guided_diffusion.frequency.frame import resized

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
LARGE = 3 * SIZE  # the side of a source
MEGAPIXELS = SIZE**2 / 2**20
TONES = ("night", "sepia")
FAR = 24  # source pixels from an edited thing


@dataclass(frozen=True)
class Scene:
    seed: int  # fixes the crop of the photograph
    things: tuple[Thing, ...] = ()
    style: str = "photo"

    @property
    def prompt(self) -> str:
        return world.describe(self.things, self.style)

    def picture(self, side: int = LARGE, drawn_at: int = LARGE) -> Tensor:
        """(1, side, side, 3). Lines are drawn after any shrinking, so they keep their width."""
        photograph = _photograph(PHOTOGRAPHS[self.seed // 6 % len(PHOTOGRAPHS)])
        crop = world.random_crop(photograph, np.random.default_rng([self.seed, 0]), drawn_at)
        plain = resized(torch.from_numpy(world.with_things(crop, self.things))[None], (side, side))
        return torch.from_numpy(world.styled(plain[0].numpy(), self.style))[None]


@dataclass(frozen=True)
class Task:
    """Sources and their exact answers. Where a thing is edited, it is the first."""

    sources: Sequence[Scene]
    wanted: Sequence[Scene]

    def job(self) -> Job:
        """For the scenes model: the source is described, and the prompt changes a word of that."""
        return self._job(
            "scenes", [s.prompt for s in self.wanted], [s.prompt for s in self.sources]
        )

    def editing(self, image: Tensor | None = None) -> Job:
        """For the editor. As in the host's templates, only the instruction has a reference.

        `image` stands in for the sources, as the result of an earlier edit does.
        """
        asked = [w.things[0].prompt if w.style == "photo" else w.style for w in self.wanted]
        job = self._job("editor", asked, [""])
        if image is not None:
            latent = {"samples": job.vae.encode(resized(image, (SIZE, SIZE)))}
            job = replace(job, image=image, latent=latent)
        [(tokens, extras)] = job.positive
        references = {"reference_latents": [job.latent["samples"]]}
        return replace(job, positive=[[tokens, extras | references]])

    @cached_property
    def answers(self) -> Tensor:
        return torch.cat([scene.picture() for scene in self.wanted])

    def of_style(self, *styles: str) -> Tensor:
        return torch.tensor([scene.style in styles for scene in self.wanted])

    def obeyed(self, latent: Latent) -> Tensor:
        """1 if the judge sees the style or, in a photograph, the thing went 60% of the way."""
        result, (source, answer) = LATENT_SCALE * latent["samples"].cpu(), self._latents
        if not self.of_style("photo").all():
            wanted = torch.tensor([STYLES.index(scene.style) for scene in self.wanted])
            return (judge.styles(result) == wanted).float()
        gone, way = (((z - source) * self._cover).sum((2, 3)) for z in (result, answer))
        return ((gone * way).sum(1) >= 0.6 * way.square().sum(1)).float()

    def error(self, latent: Latent) -> Tensor:
        """The root mean square distance from the exact answer. It favours blur and doing little."""
        return _squared_distance(latent, self._latents[1]).mean((1, 2, 3)).sqrt()

    def error_elsewhere(self, latent: Latent) -> Tensor:
        """The distance from the source, over one latent pixel away from the edited thing."""
        clear = F.max_pool2d(self._cover, 3, 1, 1) == 0
        moved = _squared_distance(latent, self._latents[0])
        return ((moved * clear).sum((1, 2, 3)) / clear.sum((1, 2, 3))).sqrt()

    def far(self, side: int = LARGE) -> Tensor:
        """The pixels that lie far from the edited thing."""
        clear = (world.silhouette(scene.things[0], side, side) == 0 for scene in self.sources)
        return torch.from_numpy(np.stack([ndimage.distance_transform_edt(c) > FAR for c in clear]))

    @cached_property
    def _latents(self) -> list[Tensor]:
        return [LATENT_SCALE * _encoded(scenes) for scenes in (self.sources, self.wanted)]

    @cached_property
    def _cover(self) -> Tensor:
        covers = [world.silhouette(scene.things[0], SIZE, SIZE) for scene in self.sources]
        return F.avg_pool2d(torch.from_numpy(np.stack(covers))[:, None], 8)

    def _job(self, model: str, positive: list[str], described: list[str]) -> Job:
        return Job(
            scenes_model(model),
            caching_vae(),
            torch.cat([scene.picture() for scene in self.sources]),
            {"samples": _encoded(self.sources)},
            conditioning(positive),
            conditioning([""]),
            cfg=1.0,
            steps=8,
            described=conditioning(described),
            megapixels=MEGAPIXELS,
        )


def recolour(count: int, first: int = TUNING_SEEDS) -> Task:
    """One of two things takes another colour. All else should stay."""
    sources = [_scene(seed, things=2) for seed in range(first, first + count)]
    return Task(sources, [recoloured(scene) for scene in sources])


def remove(count: int, first: int = TUNING_SEEDS) -> Task:
    sources = recolour(count, first).sources
    return Task(sources, [replace(scene, things=scene.things[1:]) for scene in sources])


def restyle(count: int, first: int = TUNING_SEEDS, styles: Sequence[str] = STYLES[1:]) -> Task:
    """The styles take turns."""
    sources = [_scene(seed, things=(seed + seed // 6) % 3) for seed in range(first, first + count)]
    return Task(sources, [replace(s, style=styles[s.seed % len(styles)]) for s in sources])


def recoloured(scene: Scene, turn: int = 0) -> Scene:
    thing, *others = scene.things
    choices = [color for color in COLORS if color != thing.color]
    color = str(np.random.default_rng([scene.seed, 2, turn]).choice(choices))
    return replace(scene, things=(replace(thing, color=color), *others))


def _squared_distance(latent: Latent, other: Tensor) -> Tensor:
    return (LATENT_SCALE * latent["samples"].cpu() - other).square().mean(1, keepdim=True)


def _scene(seed: int, things: int) -> Scene:
    return Scene(seed, world.random_things(np.random.default_rng([seed, 1]), things))


@torch.inference_mode()
def _encoded(scenes: Sequence[Scene]) -> Tensor:
    return caching_vae().encode(torch.cat([scene.picture(SIZE) for scene in scenes]))


@cache
def _photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)())
