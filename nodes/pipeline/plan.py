"""The plan: what to read and how to guide, as data. Making one needs no model.

Up to strength 0.5 guidance fades in. Its effect compounds over the steps, hence the square. Beyond
0.5, the source's hold on the picture grows.
"""

import math
from dataclasses import dataclass, field, replace

from ...frequency.bands import FBSDIFF_BANDS, STYLE_BAND
from ...frequency.inversion import LAST_RATIO, logarithmic_sigmas
from ...frequency.replay import Stepping
from ...frequency.schedule import NoiseSchedule, nearest
from ..guidance.extent import Extent, Until
from ..guidance.injection import Injection, injected_band
from ..guidance.latent import Style, Substitution
from ..guidance.reader import DDIM_STEPS
from ..host.sites import Sites
from .profiles import Profile

STRUCTURE, STYLE, SURROUNDINGS = "structure", "style", "surroundings"
BANDS = {"appearance": "low", "layout": "mid", "contours": "high"}
KEEPS = (STRUCTURE, STYLE, *BANDS, SURROUNDINGS)

MOST_SKIPPED = 0.4  # the share of its steps that a replay without injection skips at strength 1
ABRUPT, GENTLE = 1.5, 0.7  # ratios from which a last step is too long, and is not

Levels = tuple[float, ...]


@dataclass(frozen=True)
class Plan:
    """What Frequency Translate will do. A guide that is None is not used.

    Attributes:
        levels: The sigmas to sample at.
        read_at: The sigmas to read the source at.
        replay: How to replay a DDPM inversion. None asks for a DDIM inversion and fresh noise.
        latent: The band of the latent that follows the source.
        injection: The features that follow the source.
        own_look: The extent within which the picture keeps the source's look.
        look: The extent within which it takes another picture's.
        look_texture: How closely the fine band follows that look.
        blends_in: Whether what is drawn under a mask takes the tone of its surroundings.
    """

    levels: Levels
    read_at: Levels
    replay: Stepping | None
    latent: Substitution | Style | None = None
    injection: Injection | None = None
    own_look: Extent | None = None
    look: Extent | None = None
    look_texture: float = 1.0
    blends_in: bool = False

    @property
    def steps(self) -> int:
        """For the progress bar: the evaluations of reading and of sampling."""
        extra = self.injection is not None and self.injection.feature_level is not None
        return len(self.read_at) + extra + len(self.levels)


@dataclass(frozen=True)
class Planner:
    """What a plan depends on.

    Attributes:
        scale: The model's own schedule, in a thousand steps.
        sites: Where features can be injected, or None if they cannot.
        factor: Picture pixels for each latent pixel.
        asked: The levels of plain sampling with the user's steps or sigmas.
        given: Whether those are the user's own sigmas, which a plan keeps to.
        sees_source: Whether the model has the source as a reference, and so keeps its structure.
    """

    profile: Profile
    schedule: NoiseSchedule
    scale: Levels = field(repr=False)
    sites: Sites | None
    factor: int
    asked: Levels
    given: bool = False
    sees_source: bool = False
    strength: float = 0.5

    def plan(self, keep: str, look_strength: float = 0.0) -> Plan:
        if keep in BANDS:
            plan = self._fbsdiff(BANDS[keep])
        elif keep == STYLE:
            plan = self._style()
        elif keep == SURROUNDINGS or self.sees_source:
            plan = self._surroundings()
        else:
            plan = self._structure()
        if not self._fade:
            plan = replace(plan, latent=None, injection=None, own_look=None)
        return self._with_look(plan, look_strength) if look_strength else plan

    @property
    def _fade(self) -> float:
        return min(2 * self.strength, 1.0) ** 2

    @property
    def _hold(self) -> float:
        return max(2 * self.strength - 1, 0.0)

    def _fbsdiff(self, band: str) -> Plan:
        read_at = logarithmic_sigmas(self.schedule, min(len(self.asked), DDIM_STEPS), self.asked[0])
        return Plan(self.asked, read_at, replay=None, latent=self._band(band, self.asked))

    def _structure(self) -> Plan:
        levels = self._finished(self._replayed(self.profile.start, 2 / 3, eased=True))
        plan = Plan(levels, levels, Stepping(ancestral=False, drift_filter=1.0))
        if self.sites is None:
            return replace(plan, latent=self._band("high", levels))
        return replace(plan, injection=self._injection(self.sites, levels))

    def _style(self) -> Plan:
        profile, extent = self.profile, Extent(self._fade)
        band, band_window = profile.band(STYLE_BAND), Until(profile.style_band_end)
        levels = self._finished(self._replayed(profile.new_subject_start, 3 / 4))
        return replace(
            self._starting_later(levels, Stepping(ghost_filter=profile.clings)),
            latent=Style(band, extent, band_window, colour_share=0.0 if profile.clings else 1.0),
            own_look=replace(extent, spares_last=True) if profile.clings else None,
        )

    def _surroundings(self) -> Plan:
        """An edit model takes the old thing away itself. Any other needs the ghost filter."""
        redraws = not self.sees_source
        stepping = Stepping(redraws, drift_filter=self._fade, ghost_filter=redraws)
        top = min(self.schedule.ratio(self.scale[0]), LAST_RATIO)
        start = top * (self.profile.free_start / top) ** self._fade
        plan = self._starting_later(self._replayed(start, 2 / 3), stepping)
        return replace(plan, blends_in=redraws)

    def _with_look(self, plan: Plan, strength: float) -> Plan:
        """Its steps reinforce each other, so each takes less than the strength."""
        extent = Extent(
            strength**1.3, self._until(self.profile.look_end, plan.levels), spares_last=True
        )
        texture = self.profile.look_texture if plan.replay else 1.0
        return replace(plan, look=extent, look_texture=texture)

    def _injection(self, sites: Sites, levels: Levels) -> Injection:
        """The hold adds the blocks to either side, and on a transformer the quietest levels."""
        profile, usual = self.profile, self.profile.blocks(sites)
        reach = math.ceil(len(usual) / 4)
        every = tuple(range(max(usual[0] - reach, 0), min(usual[-1] + reach + 1, sites.count)))
        end = profile.injection_end * (1 - self._hold if sites.patch else 1)
        early = Extent(self._fade, self._until(end, levels), spares_last=bool(sites.patch))
        blocks = dict.fromkeys(every if self._hold else (), replace(early, strength=self._hold))
        blocks |= dict.fromkeys(usual, early if sites.patch else Extent(self._fade))
        band = injected_band(sites, self.factor, profile.injection_radius, profile.side)
        return Injection(blocks, band, every, self._feature_level(levels) if sites.patch else None)

    def _feature_level(self, levels: Levels) -> float | None:
        """None if reading would then take more passes than the user asked for steps."""
        if len(levels) == len(self.asked):
            return None
        level = self.schedule.sigma(self.profile.feature_ratio)
        return self.asked[nearest(self.asked, level)] if self.given else level

    def _band(self, band: str, levels: Levels) -> Substitution:
        usual, held = self.profile.band_end
        end = self._until(usual, levels).ratio * (held / usual) ** self._hold
        return Substitution(self.profile.band(FBSDIFF_BANDS[band]), Extent(self._fade, Until(end)))

    def _replayed(self, start: float, share: float, eased: bool = False) -> Levels:
        """That share of the steps, from that ratio down. Of a user's levels, 3 in 8 at most go.

        The noisiest levels add drift and no obedience, so DDPM-Edit and FlowEdit skip them too.
        `eased` shortens the steps at both ends: a long first one overshoots a change of tone.
        """
        top, steps = self.schedule.sigma(start), len(self.asked)
        if self.given:
            return self.asked[min(sum(sigma > top for sigma in self.asked), 3 * steps // 8) :]
        below, count = [s for s in self.scale if s <= top], max(round(steps * share), min(steps, 3))
        places = [step / count for step in range(count)]
        places = [u * u * (3 - 2 * u) for u in places] if eased else places
        return tuple(dict.fromkeys(below[int(len(below) * place + 1e-9)] for place in places))

    def _finished(self, levels: Levels) -> Levels:
        """One long last step cannot both hold and finish a picture, so a skipped step splits it."""
        skipped = self.given and len(levels) < len(self.asked)
        abrupt = skipped and self.schedule.ratio(levels[-1]) > ABRUPT
        return (*levels, self.schedule.sigma(GENTLE)) if abrupt else levels

    def _starting_later(self, levels: Levels, stepping: Stepping) -> Plan:
        """The hold skips the first steps. All are read, so that no strength reads again."""
        skipped, part = divmod(self._hold * MOST_SKIPPED * len(levels), 1)
        return Plan(levels[int(skipped) :], levels, replace(stepping, first_share=1 - part))

    def _until(self, ratio: float, levels: Levels) -> Until:
        """A light pass may start below a window's end. Its first half is then guided."""
        return Until(min(ratio, self.schedule.ratio(levels[0]) / 2))
