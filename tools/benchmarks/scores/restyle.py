"""The same shape in another style and colour: Translate against the baselines."""

from collections.abc import Mapping
from functools import partial

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...host.wired import Job
from ...paths import OUTPUT
from ...shapes.model import is_transformer
from ...sheet import to_picture, write_sheet
from ..loading import shifted
from ..recipes import Recipe, at_guidance, plain, translate
from ..report import difference, estimate, mean_and_error, table
from .trials import MODELS, Trial, attempt, cells, structure
from .tuning import RESTYLE_RULE, restyle_baselines

# isort: split
from frequency_guided_diffusion.nodes.host.model import scheduled_sigmas

SHOWN = 12
KLEIN = 1.0, 0.967, 0.908, 0.767, 0.0
HEADER = (
    "Method",
    "Passes",
    "Obeyed",
    "IoU",
    "Error",
    "IoU less structure's",
    "Error less structure's",
)
NOTE = (
    "Obeyed is the lowest of the shares with the wanted shape, style and colour. IoU is with the "
    f"source's silhouette. Error is the latent's distance from the exact answer. {RESTYLE_RULE}"
)


def restyle(scenes: int) -> None:
    figure = Figure((12, 4.5), layout="constrained")
    for model, axes in zip(MODELS, figure.subplots(1, len(MODELS)), strict=True):
        ours, baselines = structure(model, scenes), restyle_baselines(model, scenes)
        keeps = {keep: partial(translate, keep=keep) for keep in ("layout", "contours")}
        recipes: dict[str, Recipe] = {**keeps, "plain sampling": plain, **baselines}
        trials = {"structure": ours} | {n: attempt(ours.task, r) for n, r in recipes.items()}
        variants = {n: attempt(ours.task, r) for n, r in _variants(ours.task.job).items()}
        rows = (_row(name, trial, ours) for name, trial in (trials | variants).items())
        table(f"Restyle, {model}, {scenes} scenes", HEADER, rows, NOTE)
        _plot(axes, model, trials, ours=("structure", *keeps))
        _sheet(model, {name: trials[name] for name in ("structure", *baselines)})
    figure.savefig(OUTPUT / "quality.png", dpi=90)


def _variants(job: Job) -> dict[str, Recipe]:
    if not is_transformer(job.model):
        return {}
    given = scheduled_sigmas(job.model, "simple", job.steps)
    positive, negative = (at_guidance(prompt, 1.0) for prompt in (job.positive, job.empty))
    return {
        "structure, shift 7.5": partial(translate, model=shifted(job.model, 7.5)),
        "structure, CFG 3.5 at guidance 1": partial(
            translate, positive=positive, negative=negative, cfg=3.5
        ),
        "structure, 4 steps": partial(translate, steps=4),
        "structure, klein's 4 sigmas": partial(translate, sigmas=torch.tensor(KLEIN)),
        "structure, 8 given sigmas": partial(translate, sigmas=torch.tensor(given)),
    }


def _row(name: str, trial: Trial, ours: Trial) -> list[object]:
    scores = estimate(trial.obeyed), estimate(trial.iou, 3), estimate(trial.error, 3)
    paired = difference(trial.iou, ours.iou), difference(trial.error, ours.error)
    return [name, trial.passes, *scores, *(("", "") if trial is ours else paired)]


def _plot(axes: Axes, model: str, trials: Mapping[str, Trial], ours: tuple[str, ...]) -> None:
    axes.set(title=f"Restyle, {model}", xlabel="IoU with the source", ylabel="prompt obeyed")
    axes.set(xlim=(0.4, 1), ylim=(0.6, 1.02))
    for name, trial in trials.items():
        (x, dx), (y, dy) = mean_and_error(trial.iou), mean_and_error(trial.obeyed)
        axes.errorbar(x, y, dy, dx, "o" if name in ours else "s", capsize=2, label=name)
        axes.set(xlim=(min(axes.get_xlim()[0], x - 0.05), 1))
        axes.set(ylim=(min(axes.get_ylim()[0], y - 0.05), 1.02))
    axes.legend(fontsize=8, loc="lower right")


def _sheet(model: str, trials: Mapping[str, Trial]) -> None:
    task = trials["structure"].task
    rows = [
        [(f"source\nto: {wanted.prompt}", to_picture(task.job.image[i])), *cells(trials, i)]
        for i, wanted in enumerate(task.wanted[:SHOWN])
    ]
    write_sheet(OUTPUT / f"restyle-{model.lower()}.png", f"Restyle, {model}", rows)
