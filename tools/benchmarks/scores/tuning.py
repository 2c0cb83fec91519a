"""Each baseline's best setting, chosen on scenes that are not scored."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from ...host.wired import Job, Latent
from ...shapes.model import is_transformer
from ...shapes.tasks import TUNING_SEEDS, Task, reshape, restyle
from ..recipes import Recipe, at_guidance, flowedit, img2img
from .trials import MODELS, MakeTask, attempt

SCENES, LEAST_OBEYED = 24, 0.95
DENOISES = [step / 20 for step in range(5, 21)]
RESHAPE_DENOISES = 0.4, 0.5, 0.6, 0.7
RESTYLE_RULE = (
    f"Baselines are tuned on up to {SCENES} other scenes. IoU falls as denoise rises, so each gets "
    f"the lowest denoise, bisected in steps of 0.05, at which {LEAST_OBEYED:.0%} obey. FlowEdit "
    "tries our guidance and its paper's, and takes the higher IoU."
)
RESHAPE_RULE = (
    f"Of the denoises {RESHAPE_DENOISES}, img2img gets the one whose weakest trait is best on up "
    f"to {SCENES} other scenes."
)


def restyle_baselines(model: str, scenes: int) -> dict[str, Recipe]:
    task = _tuning(restyle, model, scenes)
    denoise, _ = _lightest(task, img2img)
    scales = (3.5, 5.5) if is_transformer(task.job.model) else (7.5, 13.5)
    found = {scale: _lightest(task, partial(_flowedit, scale=scale)) for scale in scales}
    scale = max(found, key=lambda scale: found[scale][1])
    start = found[scale][0]
    return {
        f"img2img, denoise {denoise}": partial(img2img, denoise=denoise),
        f"FlowEdit, from {start}, guidance {scale}": partial(_flowedit, denoise=start, scale=scale),
    }


def reshape_baselines(model: str, scenes: int) -> dict[str, Recipe]:
    task = _tuning(reshape, model, scenes)
    denoise = max(RESHAPE_DENOISES, key=lambda d: task.score(img2img(task.job, d))["obeyed"])
    return {f"img2img, denoise {denoise}": partial(img2img, denoise=denoise)}


def _tuning(make: MakeTask, model: str, scenes: int) -> Task:
    return make(MODELS[model](), min(scenes, SCENES), TUNING_SEEDS)


def _lightest(task: Task, method: Callable[..., Latent]) -> tuple[float, tuple[float, float]]:
    """The denoise, and its merit: obedience up to what is asked, then IoU."""

    @cache
    def merit(denoise: float) -> tuple[float, float]:
        trial = attempt(task, partial(method, denoise=denoise))
        return min(trial.obeyed.mean().item(), LEAST_OBEYED), trial.iou.mean().item()

    denoise = DENOISES[bisect_left(DENOISES[:-1], LEAST_OBEYED, key=lambda d: merit(d)[0])]
    return denoise, merit(denoise)


def _flowedit(job: Job, denoise: float, scale: float) -> Latent:
    if is_transformer(job.model):
        return flowedit(replace(job, positive=at_guidance(job.positive, scale)), denoise)
    return flowedit(replace(job, cfg=scale), denoise)
