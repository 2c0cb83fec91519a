"""The look of a second picture, with no word of style or colour in the prompt."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from torch import Tensor

from ...paths import OUTPUT
from ...shapes.tasks import Task, pictures, relook
from ...shapes.world import silhouette
from ...sheet import to_picture, write_sheet
from ..recipes import plain, translate
from ..report import difference, estimate, table
from .trials import MODELS, TRAIT_NAMES, Trial, attempt, cells, held_out, structure

EXTREMES = 4  # pairs shown from each end of the ratio of areas


def look(scenes: int) -> None:
    translated, created = [], []
    for model in MODELS:
        task = held_out(relook, model, scenes)
        references = pictures(task.looks)
        kept = attempt(task, partial(translate, look=references))
        free = attempt(task, partial(plain, model=task.job.look(references)))
        paired = difference(kept.iou, structure(model, scenes).iou)
        translated.append([model, *kept.traits(), estimate(kept.iou, 3), paired])
        overlaps = _overlap(free), _overlap(attempt(task, plain))
        created.append([model, *free.traits(), *map(estimate, overlaps), difference(*overlaps)])
        _sheet(model, task, references, {"Translate with look": kept, "free canvas": free})
    header = ["Model", *TRAIT_NAMES, "IoU", "IoU less structure's on restyle"]
    table(f"Translate with look, {scenes} scenes", header, translated)
    header = ["Model", *TRAIT_NAMES, "Overlap", "Plain sampling's overlap", "Difference"]
    note = "KSampler from an empty latent. Overlap is the IoU with the reference's silhouette."
    table(f"Look Guidance on a free canvas, {scenes} scenes", header, created, note)


def _overlap(trial: Trial) -> Tensor:
    return replace(trial.task, wanted=list(trial.task.looks)).marks(trial.latent)["iou"]


def _sheet(model: str, task: Task, references: Tensor, trials: Mapping[str, Trial]) -> None:
    pairs = zip(task.looks, task.wanted, strict=True)
    ratios = [silhouette(given).sum() / silhouette(wanted).sum() for given, wanted in pairs]
    order = sorted(range(len(ratios)), key=ratios.__getitem__)
    rows = [
        [
            (f"source\nprompt: {task.wanted[i].shape}", to_picture(task.job.image[i])),
            (f"look\n{ratios[i]:.2f} times the area", to_picture(references[i])),
            *cells(trials, i),
        ]
        for i in dict.fromkeys(order[:EXTREMES] + order[-EXTREMES:])
    ]
    title = f"Look, {model}: the pairs whose subjects differ most in area"
    write_sheet(OUTPUT / f"look-{model.lower()}.png", title, rows)
