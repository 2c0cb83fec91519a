"""A recipe run on held-out scenes of a shapes model, and marked scene by scene."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from PIL import Image
from torch import Tensor

from ...host.wired import Latent
from ...shapes.judge import TRAITS
from ...shapes.model import shapes_model, shapes_transformer
from ...shapes.tasks import HELD_OUT_SEEDS, Task, restyle
from ...sheet import to_picture
from ..measures import decode
from ..passes import counted
from ..recipes import Recipe, translate, unread
from ..report import estimate

MakeTask = Callable[[Any, int, int], Task]

MODELS: dict[str, Callable[[], Any]] = {
    "UNet": cache(shapes_model),
    "transformer": cache(shapes_transformer),
}
TRAIT_NAMES = ("Shape", "Style", "Colour")


@dataclass(frozen=True)
class Trial:
    task: Task
    latent: Latent
    passes: int | None = None

    @cached_property
    def marks(self) -> dict[str, Tensor]:
        return self.task.marks(self.latent)

    @cached_property
    def error(self) -> Tensor:
        return self.task.error(self.latent)

    @property
    def iou(self) -> Tensor:
        return self.marks["iou"]

    @property
    def obeyed(self) -> Tensor:
        """The marks of the trait that was obeyed least."""
        return min((self.marks[trait] for trait in TRAITS), key=lambda marks: float(marks.mean()))

    def traits(self) -> list[str]:
        return [estimate(self.marks[trait]) for trait in TRAITS]

    def picture(self, scene: int) -> Image.Image:
        return to_picture(decode(self.task.job, {"samples": self.latent["samples"][[scene]]})[0])


def held_out(make: MakeTask, model: str, scenes: int) -> Task:
    return make(MODELS[model](), scenes, HELD_OUT_SEEDS)


def attempt(task: Task, recipe: Recipe) -> Trial:
    """As a first picture: nothing has been read of the source."""
    return Trial(task, *counted(task.job, lambda: recipe(unread(task.job))))


@cache
def structure(model: str, scenes: int) -> Trial:
    """Translate at its defaults on restyle, which several tables compare with."""
    return attempt(held_out(restyle, model, scenes), translate)


def cells(trials: Mapping[str, Trial], scene: int) -> Sequence[tuple[str, Image.Image]]:
    """One scene of each trial, for a contact sheet."""
    return [(name, trial.picture(scene)) for name, trial in trials.items()]
