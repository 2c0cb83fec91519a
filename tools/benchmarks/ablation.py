"""Prompt obedience against what is kept, on shapes scenes that nothing was tuned on."""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure
from torch import Tensor

from ..host import wired
from ..host.executor import Executor
from ..host.wired import Job, Latent
from ..paths import OUTPUT
from ..shapes.model import shapes_model
from ..shapes.tasks import HELD_OUT_SEEDS, Task, reshape, restyle
from .measures import backdrop_error, decode, edge_error, likeness
from .report import estimate, mean_and_error, table

Recipe = Callable[[Job], Latent]
Marks = dict[str, Tensor]
TRAITS = ("shape", "style", "color")
PAPER_STYLE = partial(wired.style, statistics="per channel", band_end_percent=1.0)


def img2img(*denoises: float) -> dict[str, Recipe]:
    return {f"img2img {d}": partial(Job.ksampler, denoise=d, steps=round(20 * d)) for d in denoises}


RESTYLE: dict[str, Recipe] = img2img(1.0, 0.6, 0.5, 0.4) | {
    "DDPM replay": wired.replay,
    "FBSDiff mid": partial(wired.fbsdiff, band="mid"),
    "FBSDiff high": partial(wired.fbsdiff, band="high"),
    "FGD alignment only": wired.alignment,
    "FGD injection only": wired.injection,
    "FGD structure": wired.structure,
}
RESHAPE: dict[str, Recipe] = img2img(0.7, 0.5, 0.4) | {
    "DDPM replay": wired.replay,
    "FBSDiff low": wired.fbsdiff,
    "FGD band only": partial(PAPER_STYLE, adain=0.0),
    "FGD AdaIN only": partial(PAPER_STYLE, band_end_percent=0.0),
    "FGD style, paper's equations": PAPER_STYLE,
    "FGD style": wired.style,
}


def ablation(scenes: int) -> None:
    model, figure = shapes_model(), Figure((12, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.set(title="Restyle", xlabel="kept: IoU with the source", ylabel="all three traits obeyed")
    right.set(title="Reshape", xlabel="kept: style and colour", ylabel="new shape obeyed")
    for axes, make, methods in ((left, restyle, RESTYLE), (right, reshape, RESHAPE)):
        marks = _score(axes.get_title(), make(model, scenes, HELD_OUT_SEEDS), methods)
        for name, m in marks.items():
            look = m["style"] * m["color"]
            point = (m["iou"], m["shape"] * look) if make is restyle else (look, m["shape"])
            (x, dx), (y, dy) = map(mean_and_error, point)
            marker = "o" if name.startswith("FGD") else "^" if name.startswith("FBS") else "s"
            axes.errorbar(x, y, dy, dx, marker, capsize=2, label=name)
        axes.legend(fontsize=8, loc="lower left")
    figure.savefig(OUTPUT / "quality.png", dpi=90)


def _score(title: str, task: Task, methods: dict[str, Recipe]) -> dict[str, Marks]:
    marks = {name: task.marks(recipe(task.job)) for name, recipe in methods.items()}
    rows = ([name, *map(estimate, m.values())] for name, m in marks.items())
    table(f"{title}, {len(task.wanted)} scenes", ["Method", *TRAITS, "IoU"], rows)
    return marks


def decoded(scenes: int) -> None:
    """Decoding is slow on a CPU, so these use a third of the scenes."""
    model, scenes = shapes_model(), scenes // 3
    job = restyle(model, scenes, HELD_OUT_SEEDS).job
    free, aligned = (
        edge_error(decode(job, r(job)), job.image) for r in (wired.replay, wired.alignment)
    )
    row = [f"{1 - aligned.sum() / free.sum():.3f}", estimate(1 - aligned / free)]
    table(f"Alignment's cut in Eq. 11, {scenes} scenes", ["Of the total", "Per scene"], [row])
    task = reshape(model, scenes, HELD_OUT_SEEDS)
    methods: dict[str, Recipe] = {"paper's equations": PAPER_STYLE, "defaults": wired.style}
    methods["the source through the VAE"] = lambda job: job.latent
    rows = ([n, *map(estimate, backdrop_error(task, r(task.job)))] for n, r in methods.items())
    table(f"Backdrop error, {scenes} scenes", ["FGD style", "Whole", "Cloudiness"], rows)


def strength(scenes: int) -> None:
    levels, scenes = (0.0, 0.25, 0.5, 0.75, 1.0), scenes // 6
    model, executor = shapes_model(), Executor()

    def rows() -> Iterator[list[str]]:
        for keep in ("structure", "layout", "contours", "style", "appearance"):
            keeps_look = keep in ("style", "appearance")
            task = (reshape if keeps_look else restyle)(model, scenes, HELD_OUT_SEEDS)
            results = [task.job.translate(executor, keep=keep, strength=s) for s in levels]
            yield [keep, "likeness", *(estimate(likeness(r, task.job.latent)) for r in results)]
            marks = map(task.marks, results)
            kept = [m["style"] * m["color"] if keeps_look else m["iou"] for m in marks]
            yield [keep, "style and colour" if keeps_look else "IoU", *map(estimate, kept)]

    table(f"Strength, {scenes} scenes", ["keep", "Measure", *map(str, levels)], rows())
