"""Frequency Translate's recipe: frame, read, guide, sample.

Up to strength 0.5 guidance fades in. Its effect compounds over the steps, hence the square. Beyond,
the source holds for more of the schedule. Windows are ratios of noise to signal, which mean the
same on every model.
"""

from typing import Any

from torch import Tensor

from ...frequency.alignment import edge_mask, grey
from ...frequency.bands import EDGE_RADIUS, FBSDIFF_BANDS, INJECTION_RADIUS
from ...frequency.frame import fitted
from ...frequency.inversion import logarithmic_sigmas
from ...frequency.trajectory import Reference, Trajectory
from ..host.capture import model_sites, obstacle
from ..host.editing import Sampler
from ..host.evaluation import euler, sample, starting_noise
from ..host.graph import Progress, say
from ..host.model import Model, noise_schedule, scheduled_sigmas
from ..host.prompts import Prompt, is_placed
from ..host.vae import linear_decoder, shrink_factor
from ..inputs.pictures import is_blank
from ..inputs.sigmas import noise_levels
from .canvas import Canvas, working_area
from .extent import Extent, Until
from .guides import Alignment, Injection, Style, Substitution
from .looks import LOOK_RATIO, look_guide
from .memo import Memo
from .read import TRACE_STEPS, Reader, check_captured, check_size, encoded, noised
from .replay import replay_sampler
from .request import BANDS, STYLE, Request

START_RATIO = {False: 3.0, True: 6.0}  # of a replay, by whether the model is a flow
MOST_SKIPPED = 0.4  # of a replay's steps, at strength 1
BAND_RATIOS = 1.3, 0.35  # where FBSDiff lets go, at strengths 0.5 and 1
STYLE_BAND_RATIO = 1.15


class Translation:
    def __init__(self, request: Request) -> None:
        self.request = r = request
        self.source = r.negative if r.source is None else r.source
        self.blend, self.hold = min(2 * r.strength, 1.0) ** 2, max(2 * r.strength - 1, 0.0)
        self.is_idle = r.mask is not None and is_blank(r.mask)
        self.items = [0 if r.same_noise else item for item in range(len(r.image))]
        self.area = working_area(r.model, r.image, r.max_megapixels)
        self.levels = self._levels()
        self.read_steps = (
            min(len(self.levels), TRACE_STEPS) if r.keep in BANDS else len(self.levels)
        )
        self.steps = 0 if self.is_idle else self.read_steps + len(self.levels)
        size = fitted(r.image.shape[1:3], self.area / shrink_factor(r.vae) ** 2, 1)
        remedy = "Lower steps or max_megapixels, or give image as a list or a smaller batch."
        check_size((len(r.image), r.vae.latent_channels, *size), 2 * self.read_steps, remedy)

    def run(self, memo: Memo, progress: Progress) -> tuple[dict[str, Any], Tensor]:
        r, canvas = self.request, self._frame()
        if self.is_idle:
            return canvas.latent(r.image), r.image
        latent = encoded(memo, r.model, r.vae, canvas.pictures)
        reader = Reader(r.model, Prompt(self.source, self.source), progress)
        end = progress.done + self.steps
        if r.keep in BANDS:
            model, sampler, levels = self._fbsdiff(memo, reader, latent)
        else:
            model, sampler, levels = self._fgd(memo, reader, latent, canvas.pictures)
        if r.look is not None and r.look_strength:
            extent = Extent(
                r.look_strength, Until(min(LOOK_RATIO, self._first_ratio() / 2)), spares_last=True
            )
            model = look_guide(memo, r.model, r.vae, r.look, None, extent, self.area).patch(model)
        progress.done = end - len(levels)
        result = sample(
            model,
            Prompt(r.positive, r.negative, r.cfg),
            sampler,
            [*levels, 0.0],
            latent,
            starting_noise(latent, r.seed, self.items),
            canvas.noise_mask(canvas.frame),
            r.seed,
            lambda denoised: progress.advance(1, denoised),
        )
        return canvas.finish(latent, result)

    def _levels(self) -> tuple[float, ...]:
        """A replay skips the noisiest levels, which add drift and no obedience."""
        r, schedule = self.request, noise_schedule(self.request.model)
        given = r.sigmas is not None
        levels = noise_levels(
            r.sigmas.float().tolist() if given else scheduled_sigmas(r.model, "simple", r.steps)
        )
        if r.keep in BANDS:
            return levels
        noisy = sum(schedule.ratio(sigma) > START_RATIO[schedule.flow] for sigma in levels)
        return levels[min(noisy, len(levels) // 4) :]

    def _first_ratio(self) -> float:
        return noise_schedule(self.request.model).ratio(self.levels[0])

    def _frame(self) -> Canvas:
        r = self.request
        placed = is_placed(r.model, r.positive, r.negative, self.source)
        if placed and r.mask is not None:
            say("Working on the whole picture, not a crop: a hint or reference lines up with it.")
        return Canvas(r.model, r.vae, r.image, r.mask, self.area, crop=not placed)

    def _fbsdiff(
        self, memo: Memo, reader: Reader, latent: Tensor
    ) -> tuple[Model, Sampler, tuple[float, ...]]:
        model = self.request.model
        if self.blend:
            levels = logarithmic_sigmas(noise_schedule(model), self.read_steps, self.levels[0])
            key = "ddim", latent, self.source, levels
            trajectory = memo.get(
                model, key, lambda: reader.trace(latent, levels, second_order=True)
            )
            model = self._substitution(trajectory, BANDS[self.request.keep], self.hold).patch(model)
        return model, euler(), self.levels

    def _substitution(self, trajectory: Trajectory, band: str, hold: float) -> Substitution:
        early, late = BAND_RATIOS
        ratio = min(early, self._first_ratio() / 2) * (late / early) ** hold
        return Substitution(trajectory, FBSDIFF_BANDS[band], Extent(self.blend, Until(ratio)))

    def _fgd(
        self, memo: Memo, reader: Reader, latent: Tensor, pictures: Tensor
    ) -> tuple[Model, Sampler, tuple[float, ...]]:
        r, model = self.request, self.request.model
        extent = Extent(self.blend, spares_last=noise_schedule(model).flow)
        hindrance = obstacle(model, latent.shape)
        reference = self._record(memo, reader, latent, extent, r.keep != STYLE and not hindrance)
        trajectory = reference.trajectory
        if self.blend and r.keep == STYLE:
            model = Style(trajectory, Extent(self.blend), Until(STYLE_BAND_RATIO)).patch(model)
        elif self.blend:
            if hindrance:
                say(
                    f"{hindrance[0]}, so structure substitutes the high band instead of "
                    "injecting features. Shapes hold less closely."
                )
                model = self._substitution(trajectory, "high", 0.0).patch(model)
            else:
                model = Injection(reference, INJECTION_RADIUS, extent).patch(model)
            edges = edge_mask(grey(pictures), EDGE_RADIUS)
            model = Alignment(latent, edges, linear_decoder(r.vae).to, extent).patch(model)
        skipped, part = divmod(self.hold * MOST_SKIPPED * len(self.levels), 1)
        return model, replay_sampler(trajectory, 1 - part), self.levels[int(skipped) :]

    def _record(
        self, memo: Memo, reader: Reader, latent: Tensor, extent: Extent, inject: bool
    ) -> Reference:
        """Only a transformer's reading depends on the strength, and only below 0.5."""
        r = self.request
        blocks = model_sites(r.model).default if inject else ()
        injected = extent.strength if inject and model_sites(r.model).patch else 0.0

        def read() -> Reference:
            path = noised(r.model, latent, self.levels, r.seed, self.items)
            if injected:
                return reader.record_injected(path, blocks, INJECTION_RADIUS, extent)
            return reader.record(path, blocks)

        key = "ddpm", latent, self.source, self.levels, r.seed, self.items, blocks, injected
        reference = memo.get(r.model, key, read)
        if inject:
            check_captured(reference.features)
        return reference
