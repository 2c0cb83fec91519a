"""The wired nodes at their defaults against the recipes as published, on the shapes UNet."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor

from ...host import wired
from ...shapes.tasks import Task, reshape, restyle
from .. import literal
from ..passes import counted
from ..report import difference, estimate, table
from .trials import Trial, attempt, held_out

# isort: split
from frequency_guided_diffusion.frequency.bands import FBSDIFF_BANDS

HEADER = "Guidance", "Recipe", "Passes", "Obeyed", "IoU", "Obeyed less ours", "IoU less ours"
NOTE = (
    "The high band is scored on restyle, the others on reshape. Passes are counted as they ran. "
    "DDPM-Edit as published spends 328: it also reads the levels that it skips, and with CFG, "
    "neither of which changes the picture under an empty source prompt."
)


def published(scenes: int) -> None:
    scenes = max(scenes // 6, 2)
    table(f"Published recipes, {scenes} scenes", HEADER, _rows(scenes), NOTE)


def _rows(scenes: int) -> Iterator[list[object]]:
    high, low = (held_out(make, "UNet", scenes) for make in (restyle, reshape))
    free, source = literal.of_job(high.job), literal.source_of(high.job)
    guides = {
        "paper": counted(high.job, lambda: literal.reconstruct(free, source)),
        "FBSDiff++": counted(high.job, lambda: literal.invert(free, source, literal.FBSDIFF_STEPS)),
    }
    for band, task in (("high", high), ("low", low)):
        theirs = {
            name: _literal(
                task, partial(literal.fbsdiff, guide=guide, band=FBSDIFF_BANDS[band]), read
            )
            for name, (guide, read) in guides.items()
        }
        yield from _compared(
            f"FBSDiff {band}", attempt(task, partial(wired.fbsdiff, band=band)), theirs
        )
    theirs = {"paper, on DDPM-Edit": _literal(low, partial(literal.fgd_style, source=source))}
    yield from _compared("FGD style", attempt(low, wired.style), theirs)


def _literal(task: Task, recipe: Callable[[literal.Diffusion], Tensor], read: int = 0) -> Trial:
    """`read` are the passes that its guide took."""
    samples, passes = counted(task.job, lambda: recipe(literal.of_job(task.job)))
    return Trial(task, {"samples": task.job.model.model.process_latent_out(samples)}, read + passes)


def _compared(guidance: str, ours: Trial, theirs: dict[str, Trial]) -> Iterator[list[object]]:
    for name, trial in ({"ours": ours} | theirs).items():
        scores = estimate(trial.obeyed), estimate(trial.iou)
        paired = difference(trial.obeyed, ours.obeyed), difference(trial.iou, ours.iou)
        yield [guidance, name, trial.passes, *scores, *(("", "") if trial is ours else paired)]
