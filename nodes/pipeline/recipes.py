"""What Frequency Translate does for each `keep`: which reading, which guides, which sampler.

Up to strength 0.5 guidance fades in. Its effect compounds over the steps, hence the square. Beyond,
the source's `hold` grows. Windows end at ratios of noise to signal, the same on any schedule.
"""

from dataclasses import dataclass, replace
from functools import partial

from ...frequency.alignment import edge_mask, grey
from ...frequency.bands import FBSDIFF_BANDS, INJECTION_RADIUS
from ...frequency.change import tidied
from ...frequency.look import Look, measure
from ...frequency.trajectory import Trajectory
from ..host.capture import model_sites, obstacle
from ..host.editing import Sampler
from ..host.evaluation import euler
from ..host.graph import say
from ..host.model import Model, noise_schedule
from ..host.vae import linear_decoder
from .canvas import Canvas
from .extent import Extent, Until
from .guides import Alignment, Injection, Style, Substitution
from .looks import LookGuide
from .read import check_captured
from .replay import replay_sampler
from .request import BANDS, STYLE
from .source import Source

BAND_RATIO, HELD_BAND_RATIO = 1.3, 0.35  # where FBSDiff lets go, at strengths 0.5 and 1
STYLE_BAND_RATIO, FLOW_STYLE_BAND_RATIO = 1.15, 4.0
INJECTION_RATIO = 0.6  # later, a transformer's blocks or a UNet's extra ones leave ghosts
LOOK_RATIO, HELD_TEXTURE = 0.3, 0.25
MOST_SKIPPED = 0.4  # of style's steps, at strength 1
EDGE_RADIUS, EDGE_SCALE = 40.0, 0.6  # finer edges than the paper's, pulled harder


@dataclass(frozen=True)
class Sampling:
    """What is left to do once the source is read."""

    model: Model
    sampler: Sampler
    levels: tuple[float, ...]


class Recipes:
    def __init__(self, source: Source, canvas: Canvas, strength: float) -> None:
        self.source, self.canvas, self.model = source, canvas, source.reader.model
        self.schedule = noise_schedule(self.model)
        self.blend, self.hold = min(2 * strength, 1.0) ** 2, max(2 * strength - 1, 0.0)

    def keeping(self, keep: str) -> Sampling:
        if keep in BANDS:
            return self._fbsdiff(BANDS[keep])
        return self._style() if keep == STYLE else self._structure()

    def with_look(self, sampling: Sampling, look: Look, strength: float, keep: str) -> Sampling:
        """On a flow model, much texture would move the outlines that injection holds."""
        texture = HELD_TEXTURE if self.schedule.flow and keep not in BANDS else 1.0
        extent = Extent(strength, self._until(LOOK_RATIO), spares_last=True)
        guide = LookGuide(look, extent, texture=texture)
        return replace(sampling, model=guide.patch(sampling.model))

    def _fbsdiff(self, band: str) -> Sampling:
        model = self._guided(self._substitution(self.source.traced(), band))
        return Sampling(model, euler(), self.source.levels)

    def _style(self) -> Sampling:
        """A flow model clings to the old subject, so it sheds that and takes a look instead."""
        trajectory, levels = self.source.recorded().trajectory, self.source.levels
        extent, flow = Extent(self.blend), self.schedule.flow
        if flow:
            region = self.canvas.cells(self.canvas.frame)
            look, _ = measure(trajectory.source, region, self.canvas.factor)
            band = Style(trajectory, extent, Until(FLOW_STYLE_BAND_RATIO), colour_share=0.0)
            model = self._guided(band, LookGuide(look, replace(extent, spares_last=True)))
        else:
            model = self._guided(Style(trajectory, extent, Until(STYLE_BAND_RATIO)))
        skipped, part = divmod(self.hold * MOST_SKIPPED * len(levels), 1)
        sampler = replay_sampler(trajectory, 1 - part, partial(tidied, new_subject=flow))
        return Sampling(model, sampler, levels[int(skipped) :])

    def _structure(self) -> Sampling:
        latent, extent = self.source.latent, Extent(self.blend, spares_last=self.schedule.flow)
        guide: Injection | Substitution
        if hindrance := obstacle(self.model, latent.shape):
            say(f"{hindrance[0]}. So structure takes a weaker route: the high band, not features.")
            trajectory = self.source.recorded().trajectory
            guide = self._substitution(trajectory, "high")
        else:
            guide = self._injection(extent)
            trajectory = guide.reference.trajectory
        edges = edge_mask(grey(self.canvas.pictures), EDGE_RADIUS)
        alignment = Alignment(latent, edges, linear_decoder(self.canvas.vae).to, extent, EDGE_SCALE)
        sampler = replay_sampler(trajectory, tidy=tidied)
        return Sampling(self._guided(guide, alignment), sampler, self.source.levels)

    def _injection(self, extent: Extent) -> Injection:
        """A transformer is read under the injection, so there a new strength reads again."""
        sites = model_sites(self.model)
        early = replace(extent, window=self._until(INJECTION_RATIO))
        blocks = dict.fromkeys(sites.default, early if sites.patch else extent)
        if self.hold:
            blocks |= dict.fromkeys(sites.flanks, replace(early, strength=self.hold))
        every = *sites.default, *sites.flanks
        if not sites.patch:
            reference = self.source.recorded(every)
            check_captured(reference.features)
            return Injection(reference, blocks, INJECTION_RADIUS)
        if not self.blend:
            return Injection(self.source.recorded(), {}, INJECTION_RADIUS)
        return self.source.read_under(Injection(self.source.donor(every), blocks, INJECTION_RADIUS))

    def _substitution(self, trajectory: Trajectory, band: str) -> Substitution:
        ratio = self._until(BAND_RATIO).ratio * (HELD_BAND_RATIO / BAND_RATIO) ** self.hold
        return Substitution(trajectory, FBSDIFF_BANDS[band], Extent(self.blend, Until(ratio)))

    def _until(self, ratio: float) -> Until:
        """A light pass may start below a window's end. Its first half is then guided."""
        return Until(min(ratio, self.schedule.ratio(self.source.levels[0]) / 2))

    def _guided(self, *guides: Alignment | Injection | LookGuide | Style | Substitution) -> Model:
        model = self.model
        for guide in guides if self.blend else ():
            model = guide.patch(model)
        return model
