"""Edits of photographs by the scenes model, with the source described, against tuned baselines."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ...host.wired import Job, Latent
from ...paths import OUTPUT
from ...scenes import tasks
from ...scenes.measures import fine_detail, identical, mismatch, plain_match, psnr
from ...scenes.tasks import LARGE, TONES, Task
from ...scenes.world import STYLES
from ...shapes.tasks import HELD_OUT_SEEDS, TUNING_SEEDS
from ...shapes.vae import thrifty_vae
from ...sheet import to_picture, write_sheet
from ..measures import decode
from ..passes import counted
from ..recipes import Recipe, flowedit, img2img, translate, unread
from ..report import difference, estimate, table

# isort: split
from frequency_guided_diffusion.frequency.frame import resized

TUNING_SCENES, SHOWN = 48, 12
DENOISES = 0.3, 0.4, 0.5, 0.6, 0.65, 0.75
RULE = (
    f"Each baseline has the setting that is best on {TUNING_SCENES} other scenes: the lowest error "
    "among those within 0.05 of its best obedience. FlowEdit tries two guidances for the source."
)


@dataclass(frozen=True)
class Result:
    latent: Latent
    pictures: Tensor  # at the source's size
    passes: int


def finished(job: Job, keep: str = "structure") -> Result:
    (latent, pictures, _), passes = counted(job, partial(unread(job).translate, keep=keep))
    return Result(latent, pictures, passes)


def enlarged(job: Job, recipe: Recipe) -> Result:
    latent, passes = counted(job, partial(recipe, job))
    return Result(latent, resized(decode(job, latent), (LARGE, LARGE)), passes)


def on_latents(job: Job) -> Job:
    return replace(job, vae=thrifty_vae())


def photographs(scenes: int) -> None:
    _recolour(scenes)
    _restyle(scenes)
    _look(scenes)


def _recolour(scenes: int) -> None:
    task = tasks.recolour(scenes, HELD_OUT_SEEDS)
    job, baselines = task.job(), _tuned(tasks.recolour)
    results = {"structure": finished(job)} | {n: enlarged(job, r) for n, r in baselines.items()}
    recolour_table(f"Recolour one of two things, {scenes} scenes", task, job, results, RULE)
    sheet("recolour", task, job, results)


def _restyle(scenes: int) -> None:
    task, baselines = tasks.restyle(scenes, HELD_OUT_SEEDS), _tuned(tasks.restyle)
    job = task.job()
    restyle_table(f"Restyle, {scenes} scenes", task, job, {"structure": translate} | baselines)
    task = Task(task.sources[:SHOWN], task.wanted[:SHOWN])
    job = task.job()
    sheet(
        "restyle",
        task,
        job,
        {"structure": finished(job)} | {n: enlarged(job, r) for n, r in baselines.items()},
    )
    task = tasks.restyle(scenes, HELD_OUT_SEEDS, TONES)
    job, (name, recipe) = task.job(), next(iter(baselines.items()))
    tones_table(
        f"Night and sepia, {scenes} scenes",
        task,
        {"structure": finished(job), name: enlarged(job, recipe)},
    )


def _look(scenes: int) -> None:
    """Each photograph takes the look of a crop of the next, and the prompt asks for nothing."""
    job = tasks.restyle(scenes, HELD_OUT_SEEDS).job()
    looks = job.image.roll(6, 0)
    ours = job.translate(look=looks, positive=job.described)[1]
    results = {"look": ours, "matching means and deviations": plain_match(job.image, looks)}
    rows = (
        [name, estimate(fine_detail(p, job.image)), estimate(mismatch(p, looks), 4)]
        for name, p in results.items()
    )
    note = "Mismatch is the mean absolute difference from the look's means and deviations."
    table(
        f"The look of a photograph, {scenes} scenes",
        ["Method", "Fine detail", "Mismatch"],
        rows,
        note,
    )
    _write("look", {"source": job.image, "reference": looks} | results, [""] * scenes)


def recolour_table(
    title: str, task: Task, job: Job, results: Mapping[str, Result], note: str = ""
) -> None:
    far = task.far()

    def row(name: str, r: Result) -> list[object]:
        latent = estimate(task.obeyed(r.latent)), estimate(task.error_elsewhere(r.latent), 3)
        same = estimate(identical(r.pictures, job.image, far))
        return [name, r.passes, *latent, *_at_full_size(task, r.pictures), same]

    header = (
        "Method",
        "Passes",
        "Obeyed",
        "Error elsewhere",
        "PSNR",
        "Fine detail",
        "Identical far away",
    )
    unchanged = {"the source unchanged": Result(job.latent, job.image, 0)}
    table(title, header, (row(*pair) for pair in ({**results} | unchanged).items()), note)


def restyle_table(title: str, task: Task, job: Job, recipes: Mapping[str, Recipe]) -> None:
    def rows() -> Iterator[list[object]]:
        ours = None
        for name, recipe in recipes.items():
            latent, passes = counted(job, partial(recipe, unread(on_latents(job))))
            error = task.error(latent)
            obeyed = task.obeyed(latent)
            groups = map(task.of_style, STYLES[1:])
            styles = (f"{obeyed[g].mean():.2f}, {error[g].mean():.2f}" for g in groups)
            paired, ours = ("", error) if ours is None else (difference(error, ours), ours)
            yield [name, passes, estimate(obeyed), estimate(error, 3), paired, *styles]

    table(
        title,
        ["Method", "Passes", "Obeyed", "Error", "Error less ours", *STYLES[1:]],
        rows(),
        "Each style has its share obeyed, and its error.",
    )


def tones_table(title: str, task: Task, results: Mapping[str, Result]) -> None:
    rows = ([name, *_at_full_size(task, r.pictures)] for name, r in results.items())
    table(title, ["Method", "PSNR", "Fine detail"], rows)


def sheet(name: str, task: Task, job: Job, results: Mapping[str, Result]) -> None:
    columns = {"source": job.image} | {n: r.pictures for n, r in results.items()}
    _write(name, columns | {"exact answer": task.answers}, [s.prompt for s in task.wanted])


def _write(name: str, columns: Mapping[str, Tensor], prompts: list[str]) -> None:
    shown = torch.linspace(0, len(prompts) - 1, min(SHOWN, len(prompts))).long().tolist()
    rows = [[(f"{n}\n{prompts[i]}", to_picture(p[i])) for n, p in columns.items()] for i in shown]
    write_sheet(OUTPUT / f"photographs-{name}.png", f"Photographs: {name}", rows)


def _at_full_size(task: Task, pictures: Tensor) -> tuple[str, str]:
    return estimate(psnr(pictures, task.answers), 1), estimate(fine_detail(pictures, task.answers))


def _tuned(make: Callable[[int, int], Task]) -> dict[str, Recipe]:
    task = make(TUNING_SCENES, TUNING_SEEDS)
    job = task.job()

    def best(recipes: dict[str, Recipe]) -> dict[str, Recipe]:
        latents = {name: recipe(job) for name, recipe in recipes.items()}
        obeyed = {name: float(task.obeyed(latent).mean()) for name, latent in latents.items()}
        willing = [name for name in recipes if obeyed[name] >= max(obeyed.values()) - 0.05]
        name = min(willing, key=lambda name: float(task.error(latents[name]).mean()))
        return {name: recipes[name]}

    flows: dict[str, Recipe] = {
        f"FlowEdit, from {d}, source guidance {g}": partial(flowedit, denoise=d, source_guidance=g)
        for d in DENOISES
        for g in (1.5, 3.5)
    }
    return best(flows) | best(
        {f"img2img, denoise {d}": partial(img2img, denoise=d) for d in DENOISES}
    )
