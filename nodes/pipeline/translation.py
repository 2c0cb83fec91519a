"""One item of Frequency Translate's job: its plan, then frame, read, guide, sample, finish."""

from typing import Any

from torch import Tensor

from ...frequency.frame import fitted
from ..guidance.look import look_of
from ..guidance.reader import Reader, check_size, encoded
from ..host.capture import model_sites, obstacle
from ..host.evaluation import sample, starting_noise
from ..host.graph import Progress, say
from ..host.model import latent_factor, noise_schedule, scheduled_sigmas
from ..host.prompts import Prompt, has_references, is_placed
from ..host.vae import shrink_factor
from ..inputs.pictures import is_blank
from ..inputs.sigmas import noise_levels
from .frame import Canvas, working_area
from .guide import guide
from .plan import STRUCTURE, Plan, Planner
from .profiles import profile_of
from .read import read
from .request import Request


class Translation:
    """Making it plans the work and checks its size; `run` does it."""

    def __init__(self, request: Request) -> None:
        self.request = r = request
        self.described = r.negative if r.source is None else r.source
        self.is_idle = r.mask is not None and is_blank(r.mask)
        self.area = working_area(r.model, r.image, r.max_megapixels, has_references(r.positive))
        size = fitted(r.image.shape[1:3], self.area / shrink_factor(r.vae) ** 2, 1)
        shape = len(r.image), r.vae.latent_channels, *size
        self.plan = _plan(r, shape)
        self.steps = 0 if self.is_idle else self.plan.steps
        remedy = "Lower steps or max_megapixels, or give image as a list or a smaller batch."
        check_size(shape, 2 * len(self.plan.read_at), remedy)

    def run(self, progress: Progress) -> tuple[dict[str, Any], Tensor]:
        r, plan, canvas, end = self.request, self.plan, self._frame(), progress.done + self.steps
        if self.is_idle:
            return canvas.latent(r.image), r.image
        latent = encoded(r.model, r.vae, canvas.pictures)
        items = [0 if r.same_noise else item for item in range(len(latent))]
        reader = Reader(r.model, Prompt(self.described, self.described), progress)
        reference = read(reader, plan, latent, r.seed, items)
        look = None
        if plan.look and r.look is not None:
            look = look_of(r.model, r.vae, r.look, None, self.area)
        model, sampler = guide(canvas, latent, plan, reference, look)
        progress.done = end - len(plan.levels)
        result = sample(
            model,
            Prompt(r.positive, r.negative, r.cfg),
            sampler,
            [*plan.levels, 0.0],
            latent,
            starting_noise(latent, r.seed, items),
            canvas.noise_mask(canvas.frame),
            r.seed,
            lambda denoised: progress.advance(1, denoised),
        )
        return canvas.finish(latent, result)

    def _frame(self) -> Canvas:
        r = self.request
        placed = is_placed(r.model, r.positive, r.negative, self.described)
        if placed and r.mask is not None:
            say("Working on the whole picture, not a crop: a hint or guide lines up with it.")
        return Canvas(r.model, r.vae, r.image, r.mask, self.area, crop=not placed)


def _plan(r: Request, shape: tuple[int, ...]) -> Plan:
    schedule, hindrance = noise_schedule(r.model), obstacle(r.model, shape)
    if hindrance and r.keep == STRUCTURE:
        say(f"{hindrance[0]}. So structure takes a weaker route: the high band, not features.")
    sigmas = scheduled_sigmas(r.model, "simple", r.steps) if r.sigmas is None else r.sigmas.tolist()
    planner = Planner(
        profile_of(r.model),
        schedule,
        scale=tuple(scheduled_sigmas(r.model, "simple", 1000)[:-1]),
        sites=None if hindrance else model_sites(r.model),
        factor=latent_factor(r.model),
        asked=noise_levels(sigmas, schedule),
        given=r.sigmas is not None,
        strength=r.strength,
    )
    return planner.plan(r.keep, 0.0 if r.look is None else r.look_strength)
