"""What stays when the prompt asks for less: the backdrop, the look, and shapes at each strength."""

from collections.abc import Iterator
from functools import partial

from ...shapes import tasks
from ..recipes import Recipe, translate
from ..report import estimate, table
from .trials import MODELS, TRAIT_NAMES, Trial, attempt, held_out
from .tuning import RESHAPE_RULE, reshape_baselines

STRENGTHS = 0.0, 0.25, 0.5, 0.75, 1.0


def recolour(scenes: int) -> None:
    def row(model: str) -> list[str]:
        trial = attempt(held_out(tasks.recolour, model, scenes), translate)
        return [model, estimate(trial.obeyed), estimate(trial.task.drift(trial.latent), 3)]

    note = "Only the subject's colour is asked to change. Drift is the backdrop's error."
    header = "Model", "Obeyed", "Backdrop drift"
    table(f"Recolour with structure, {scenes} scenes", header, map(row, MODELS), note)


def reshape(scenes: int) -> None:
    ours: dict[str, Recipe] = {k: partial(translate, keep=k) for k in ("style", "appearance")}

    def rows() -> Iterator[list[object]]:
        for model in MODELS:
            task = held_out(tasks.reshape, model, scenes)
            for name, recipe in (ours | reshape_baselines(model, scenes)).items():
                trial = attempt(task, recipe)
                yield [model, name, trial.passes, *trial.traits()]

    note = f"The prompt names only another shape; style and colour should stay. {RESHAPE_RULE}"
    table(f"Reshape, {scenes} scenes", ["Model", "Method", "Passes", *TRAIT_NAMES], rows(), note)


def strength(scenes: int) -> None:
    scenes = max(scenes // 2, 2)

    def rows() -> Iterator[list[str]]:
        for model in MODELS:
            task = held_out(tasks.restyle, model, scenes)
            trials = [Trial(task, translate(task.job, strength=s)) for s in STRENGTHS]
            yield [model, "IoU", *(estimate(trial.iou, 3) for trial in trials)]
            yield [model, "obeyed", *(estimate(trial.obeyed) for trial in trials)]

    header = ["Model", "Measure", *map(str, STRENGTHS)]
    table(f"Strength of structure on restyle, {scenes} scenes", header, rows())
