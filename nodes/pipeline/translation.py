"""One item of Frequency Translate's job: frame, read, guide, sample."""

from typing import Any

from torch import Tensor

from ...frequency.frame import fitted
from ..host.evaluation import sample, starting_noise
from ..host.graph import Progress, say
from ..host.model import noise_schedule, scheduled_sigmas
from ..host.prompts import Prompt, has_references, is_placed
from ..host.vae import shrink_factor
from ..inputs.pictures import is_blank
from ..inputs.sigmas import noise_levels
from .canvas import Canvas, working_area
from .levels import spaced, trimmed
from .looks import look_of
from .memo import Memo
from .read import TRACE_STEPS, Reader, check_size, encoded
from .recipes import Recipes
from .request import BANDS, STYLE, Request
from .source import Source


class Translation:
    """Making it checks its schedule and its size; `run` does the work."""

    def __init__(self, request: Request) -> None:
        self.request = r = request
        self.described = r.negative if r.source is None else r.source
        self.is_idle = r.mask is not None and is_blank(r.mask)
        self.area = working_area(r.model, r.image, r.max_megapixels, has_references(r.positive))
        self.levels, self.passes = _schedule(r)
        self.steps = 0 if self.is_idle else self.passes + len(self.levels)
        size = fitted(r.image.shape[1:3], self.area / shrink_factor(r.vae) ** 2, 1)
        remedy = "Lower steps or max_megapixels, or give image as a list or a smaller batch."
        check_size((len(r.image), r.vae.latent_channels, *size), 2 * self.passes, remedy)

    def run(self, memo: Memo, progress: Progress) -> tuple[dict[str, Any], Tensor]:
        r, canvas, end = self.request, self._frame(), progress.done + self.steps
        if self.is_idle:
            return canvas.latent(r.image), r.image
        latent = encoded(memo, r.model, r.vae, canvas.pictures)
        items = [0 if r.same_noise else item for item in range(len(latent))]
        reader = Reader(r.model, Prompt(self.described, self.described), progress)
        source = Source(memo, reader, latent, self.levels, self.passes, r.seed, items)
        recipes = Recipes(source, canvas, r.strength)
        sampling = recipes.keeping(r.keep)
        if r.look is not None and r.look_strength:
            look = look_of(memo, r.model, r.vae, r.look, None, self.area)
            sampling = recipes.with_look(sampling, look, r.look_strength, r.keep)
        progress.done = end - len(sampling.levels)
        result = sample(
            sampling.model,
            Prompt(r.positive, r.negative, r.cfg),
            sampling.sampler,
            [*sampling.levels, 0.0],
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


def _schedule(r: Request) -> tuple[tuple[float, ...], int]:
    """The levels to sample at, and the most passes to read in: never more than the steps asked."""
    sigmas = scheduled_sigmas(r.model, "simple", r.steps) if r.sigmas is None else r.sigmas.tolist()
    asked = noise_levels(sigmas, noise_schedule(r.model))
    if r.keep in BANDS:
        return asked, min(len(asked), TRACE_STEPS)
    if r.sigmas is None:
        levels = spaced(r.model, r.steps, new_subject=r.keep == STYLE)
    else:
        levels = trimmed(r.model, asked, new_subject=r.keep == STYLE)
    return levels, min(len(asked), len(levels) + 1)
