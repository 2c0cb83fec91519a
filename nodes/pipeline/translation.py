"""Frequency Translate's recipe: frame, read, guide, sample.

Up to strength 0.5 guidance fades in. Its effect compounds over the steps, hence the square. Beyond,
the source's `hold` grows. Windows are ratios of noise to signal, which mean the same on any model.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from ...frequency.alignment import edge_mask, grey
from ...frequency.bands import FBSDIFF_BANDS, INJECTION_RADIUS
from ...frequency.change import tidied
from ...frequency.frame import fitted
from ...frequency.inversion import logarithmic_sigmas
from ...frequency.look import measure
from ...frequency.trajectory import Reference, Trajectory
from ..host.capture import model_sites, obstacle
from ..host.editing import Sampler
from ..host.evaluation import euler, sample, starting_noise
from ..host.graph import Progress, say
from ..host.model import Model, noise_schedule, scheduled_sigmas
from ..host.prompts import Prompt, has_references, is_placed
from ..host.vae import linear_decoder, shrink_factor
from ..inputs.pictures import is_blank
from ..inputs.sigmas import noise_levels
from .canvas import Canvas, working_area
from .extent import Extent, Until
from .guides import Alignment, Injection, Style, Substitution
from .levels import spaced, trimmed
from .looks import LookGuide, look_of
from .memo import Memo
from .read import TRACE_STEPS, Reader, check_captured, check_size, encoded, noised
from .replay import replay_sampler
from .request import BANDS, STYLE, Request

BAND_RATIO, HELD_BAND_RATIO = 1.3, 0.35  # where FBSDiff lets go, at strengths 0.5 and 1
STYLE_BAND_RATIO, FLOW_STYLE_BAND_RATIO = 1.15, 4.0
INJECTION_RATIO = 0.6  # later, a transformer's blocks or a UNet's extra ones leave ghosts
LOOK_RATIO, FLOW_LOOK_RATIO = 0.3, 0.75  # later, a look moves a flow model's outlines
MOST_SKIPPED = 0.4  # of style's steps, at strength 1
EDGE_RADIUS, EDGE_SCALE = 40.0, 0.6  # finer edges than the paper's, pulled harder


@dataclass(frozen=True)
class Plan:
    """What is left to do once the source is read."""

    model: Model
    sampler: Sampler
    levels: tuple[float, ...]


class Translation:
    """One item of a job. Making it checks its size; `run` does the work."""

    def __init__(self, request: Request) -> None:
        self.request = r = request
        self.schedule = noise_schedule(r.model)
        self.source = r.negative if r.source is None else r.source
        self.blend, self.hold = min(2 * r.strength, 1.0) ** 2, max(2 * r.strength - 1, 0.0)
        self.is_idle = r.mask is not None and is_blank(r.mask)
        self.items = [0 if r.same_noise else item for item in range(len(r.image))]
        self.area = working_area(r.model, r.image, r.max_megapixels, has_references(r.positive))
        self.asked = noise_levels(
            scheduled_sigmas(r.model, "simple", r.steps) if r.sigmas is None else r.sigmas.tolist(),
            self.schedule,
        )
        self.levels = self._levels()
        self.reads = min(len(self.asked), TRACE_STEPS if r.keep in BANDS else len(self.levels) + 1)
        self.steps = 0 if self.is_idle else self.reads + len(self.levels)
        size = fitted(r.image.shape[1:3], self.area / shrink_factor(r.vae) ** 2, 1)
        remedy = "Lower steps or max_megapixels, or give image as a list or a smaller batch."
        check_size((len(r.image), r.vae.latent_channels, *size), 2 * self.reads, remedy)

    def run(self, memo: Memo, progress: Progress) -> tuple[dict[str, Any], Tensor]:
        r, canvas, end = self.request, self._frame(), progress.done + self.steps
        if self.is_idle:
            return canvas.latent(r.image), r.image
        latent = encoded(memo, r.model, r.vae, canvas.pictures)
        reader = Reader(r.model, Prompt(self.source, self.source), progress)
        if r.keep in BANDS:
            plan = self._fbsdiff(memo, reader, latent)
        elif r.keep == STYLE:
            plan = self._style(memo, reader, latent, canvas)
        else:
            plan = self._structure(memo, reader, latent, canvas.pictures)
        model = self._with_look(memo, plan.model)
        progress.done = end - len(plan.levels)
        result = sample(
            model,
            Prompt(r.positive, r.negative, r.cfg),
            plan.sampler,
            [*plan.levels, 0.0],
            latent,
            starting_noise(latent, r.seed, self.items),
            canvas.noise_mask(canvas.frame),
            r.seed,
            lambda denoised: progress.advance(1, denoised),
        )
        return canvas.finish(latent, result)

    def _levels(self) -> tuple[float, ...]:
        r = self.request
        if r.keep in BANDS:
            return self.asked
        if r.sigmas is None:
            return spaced(r.model, r.steps, new_subject=r.keep == STYLE)
        return trimmed(r.model, self.asked, new_subject=r.keep == STYLE)

    def _frame(self) -> Canvas:
        r = self.request
        placed = is_placed(r.model, r.positive, r.negative, self.source)
        if placed and r.mask is not None:
            say("Working on the whole picture, not a crop: a hint or guide lines up with it.")
        return Canvas(r.model, r.vae, r.image, r.mask, self.area, crop=not placed)

    def _fbsdiff(self, memo: Memo, reader: Reader, latent: Tensor) -> Plan:
        model, levels = reader.model, logarithmic_sigmas(self.schedule, self.reads, self.levels[0])
        key = "ddim", latent, self.source, levels
        trajectory = memo.get(model, key, lambda: reader.trace(latent, levels, second_order=True))
        if self.blend:
            model = self._substitution(trajectory, BANDS[self.request.keep]).patch(model)
        return Plan(model, euler(), self.levels)

    def _style(self, memo: Memo, reader: Reader, latent: Tensor, canvas: Canvas) -> Plan:
        """A flow model clings to the old subject, and needs its colours matched more gently."""
        model, trajectory = reader.model, self._record(memo, reader, latent, ()).trajectory
        flow = self.schedule.flow
        if self.blend:
            band_window = Until(FLOW_STYLE_BAND_RATIO if flow else STYLE_BAND_RATIO)
            style = Style(trajectory, Extent(self.blend), band_window, colour_share=float(not flow))
            model = style.patch(model)
        if self.blend and flow:
            region = canvas.cells(canvas.frame)
            look, _ = measure(trajectory.source, region, canvas.factor)
            model = LookGuide(look, Extent(self.blend, spares_last=True)).patch(model)
        skipped, part = divmod(self.hold * MOST_SKIPPED * len(self.levels), 1)
        sampler = replay_sampler(trajectory, 1 - part, partial(tidied, new_subject=flow))
        return Plan(model, sampler, self.levels[int(skipped) :])

    def _structure(self, memo: Memo, reader: Reader, latent: Tensor, pictures: Tensor) -> Plan:
        model, extent = reader.model, Extent(self.blend, spares_last=self.schedule.flow)
        guide: Injection | Substitution
        if hindrance := obstacle(model, latent.shape):
            say(f"{hindrance[0]}. So structure takes a weaker route: the high band, not features.")
            trajectory = self._record(memo, reader, latent, ()).trajectory
            guide = self._substitution(trajectory, "high")
        else:
            guide = self._injection(memo, reader, latent, extent)
            trajectory = guide.reference.trajectory
        if self.blend:
            edges, decoder = (
                edge_mask(grey(pictures), EDGE_RADIUS),
                linear_decoder(self.request.vae),
            )
            alignment = Alignment(latent, edges, decoder.to, extent, EDGE_SCALE)
            model = alignment.patch(guide.patch(model))
        return Plan(model, replay_sampler(trajectory, tidy=tidied), self.levels)

    def _injection(self, memo: Memo, reader: Reader, latent: Tensor, extent: Extent) -> Injection:
        """A transformer is read under the injection, so there a new strength reads again."""
        sites = model_sites(reader.model)
        early = replace(extent, window=Until(self._within_run(INJECTION_RATIO)))
        blocks = dict.fromkeys(sites.default, early if sites.patch else extent)
        if self.hold:
            blocks |= dict.fromkeys(sites.flanks, replace(early, strength=self.hold))
        every = *sites.default, *sites.flanks
        if sites.patch and not self.blend:
            return Injection(self._record(memo, reader, latent, ()), {}, INJECTION_RADIUS)
        if not sites.patch:
            reference = self._record(memo, reader, latent, every)
            check_captured(reference.features)
            return Injection(reference, blocks, INJECTION_RADIUS)
        model, key, reference = reader.model, self._key(latent), Reference(self._noised(latent))
        if self.reads > len(self.levels):
            donor = partial(reader.donor, reference.trajectory, every)
            reference = memo.get(model, (*key, "donor"), donor)
        unread = Injection(reference, blocks, INJECTION_RADIUS)
        read = partial(reader.record_injected, unread)
        return replace(unread, reference=memo.get(model, (*key, self.request.strength), read))

    def _record(
        self, memo: Memo, reader: Reader, latent: Tensor, blocks: tuple[int, ...]
    ) -> Reference:
        key = *self._key(latent), blocks
        return memo.get(reader.model, key, lambda: reader.record(self._noised(latent), blocks))

    def _noised(self, latent: Tensor) -> Trajectory:
        return noised(self.request.model, latent, self.levels, self.request.seed, self.items)

    def _key(self, latent: Tensor) -> tuple[Any, ...]:
        return latent, self.source, self.levels, self.reads, self.request.seed, self.items

    def _substitution(self, trajectory: Trajectory, band: str) -> Substitution:
        ratio = self._within_run(BAND_RATIO) * (HELD_BAND_RATIO / BAND_RATIO) ** self.hold
        return Substitution(trajectory, FBSDIFF_BANDS[band], Extent(self.blend, Until(ratio)))

    def _with_look(self, memo: Memo, model: Model) -> Model:
        r = self.request
        if r.look is None or not r.look_strength:
            return model
        look = look_of(memo, r.model, r.vae, r.look, None, self.area)
        window = Until(self._within_run(FLOW_LOOK_RATIO if self.schedule.flow else LOOK_RATIO))
        extent = Extent(r.look_strength, window, spares_last=True)
        return LookGuide(look, extent).patch(model)

    def _within_run(self, ratio: float) -> float:
        """A light pass may start below a window's end. Its first half is then guided."""
        return min(ratio, self.schedule.ratio(self.levels[0]) / 2)
