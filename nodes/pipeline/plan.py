"""The plan: what to read and how to guide, as data. Making one needs no model.

Up to strength 0.5 guidance fades in. Its effect compounds over the steps, hence the square. Beyond
0.5, the source's hold on the picture grows.
"""

import math
from dataclasses import dataclass, field, replace

from ...frequency.bands import FBSDIFF_BANDS, FEATURE_SIDE, INJECTION_RADIUS, STYLE_BAND, Band
from ...frequency.inversion import logarithmic_sigmas
from ...frequency.schedule import NoiseSchedule
from ..guidance.extent import Extent, Until
from ..guidance.injection import Injection
from ..guidance.latent import Style, Substitution
from ..guidance.reader import DDIM_STEPS
from ..host.sites import Sites
from .levels import spaced, trimmed
from .profiles import Profile

STRUCTURE, STYLE = "structure", "style"
BANDS = {"appearance": "low", "layout": "mid", "contours": "high"}
KEEPS = (STRUCTURE, STYLE, *BANDS)

MOST_SKIPPED = 0.4  # the share of style's steps that it skips at strength 1
TOKEN_SPAN = 384  # on a transformer, the injection radius counts cycles in this many pixels


@dataclass(frozen=True)
class Plan:
    """What Frequency Translate will do. A guide that is None is not used.

    Attributes:
        levels: The sigmas to sample at.
        read_at: The sigmas to read the source at.
        replays: Whether the source is read by DDPM inversion and replayed, and not by DDIM
            inversion and sampled from fresh noise.
        first_share: How much of its change a replay's first step takes.
        new_subject: Whether every step leaves out the source's detail where the picture changed.
        latent: The band of the latent that follows the source.
        injection: The features that follow the source.
        alignment: The extent of the pull towards the source's edges.
        own_look: The extent within which the picture keeps the source's look.
        look: The extent within which it takes another picture's.
        look_texture: How closely the fine band follows that look.
    """

    levels: tuple[float, ...]
    read_at: tuple[float, ...]
    replays: bool = True
    first_share: float = 1.0
    new_subject: bool = False
    latent: Substitution | Style | None = None
    injection: Injection | None = None
    alignment: Extent | None = None
    own_look: Extent | None = None
    look: Extent | None = None
    look_texture: float = 1.0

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
        given: Whether those are the user's own sigmas.
    """

    profile: Profile
    schedule: NoiseSchedule
    scale: tuple[float, ...] = field(repr=False)
    sites: Sites | None
    factor: int
    asked: tuple[float, ...]
    given: bool
    strength: float

    def plan(self, keep: str, look_strength: float = 0.0) -> Plan:
        if keep in BANDS:
            plan = self._fbsdiff(BANDS[keep])
        else:
            plan = self._style() if keep == STYLE else self._structure()
        if not self._fade:
            plan = replace(plan, latent=None, injection=None, alignment=None, own_look=None)
        if not look_strength:
            return plan
        look = Extent(look_strength, self._until(self.profile.look_end, plan.read_at), None, True)
        if keep in BANDS:
            return replace(plan, look=replace(look, window=self._until(0.3, plan.levels)))
        return replace(plan, look=look, look_texture=self.profile.look_texture)

    @property
    def _fade(self) -> float:
        return min(2 * self.strength, 1.0) ** 2

    @property
    def _hold(self) -> float:
        return max(2 * self.strength - 1, 0.0)

    def _fbsdiff(self, band: str) -> Plan:
        read_at = logarithmic_sigmas(self.schedule, min(len(self.asked), DDIM_STEPS), self.asked[0])
        return Plan(self.asked, read_at, replays=False, latent=self._band(band, self.asked))

    def _style(self) -> Plan:
        """A flow model clings to the old subject, so it drops that one's detail at every step."""
        levels = self._replayed(self.profile.new_subject_start, 3 / 4)
        skipped, part = divmod(self._hold * MOST_SKIPPED * len(levels), 1)
        extent, as_look = Extent(self._fade), self.profile.style_as_look
        window = Until(self.profile.style_band_end)
        return Plan(
            levels[int(skipped) :],
            levels,
            first_share=1 - part,
            new_subject=as_look,
            latent=Style(
                STYLE_BAND, extent, Until(self.profile.style_band_end), float(not as_look)
            ),
            own_look=replace(extent, spares_last=True) if as_look else None,
        )

    def _structure(self) -> Plan:
        levels = self._replayed(self.profile.start, 2 / 3)
        extent = Extent(self._fade, spares_last=self.profile.frees_last_step)
        plan = Plan(levels, levels, alignment=extent)
        if self.sites is None:
            return replace(plan, latent=self._band("high", levels))
        return replace(plan, injection=self._injection(self.sites, extent, levels))

    def _injection(self, sites: Sites, extent: Extent, levels: tuple[float, ...]) -> Injection:
        """The hold adds the blocks to either side, which keep shapes harder still."""
        usual = self.profile.blocks(sites)
        reach = math.ceil(len(usual) / 4)
        every = tuple(range(max(usual[0] - reach, 0), min(usual[-1] + reach + 1, sites.count)))
        early = replace(extent, window=self._until(self.profile.injection_end, levels))
        blocks = dict.fromkeys(every if self._hold else (), replace(early, strength=self._hold))
        blocks |= dict.fromkeys(usual, early if sites.patch else extent)
        spare = sites.patch and len(levels) < len(self.asked)
        level = self.schedule.sigma(self.profile.feature_ratio) if spare else None
        return Injection(blocks, injected_band(sites, self.factor, INJECTION_RADIUS), every, level)

    def _band(self, band: str, levels: tuple[float, ...]) -> Substitution:
        usual, held = self.profile.band_end
        end = self._until(usual, levels).ratio * (held / usual) ** self._hold
        return Substitution(FBSDIFF_BANDS[band], Extent(self._fade, Until(end)))

    def _replayed(self, start: float, share: float) -> tuple[float, ...]:
        top, steps = self.schedule.sigma(start), len(self.asked)
        if self.given:
            return trimmed(self.asked, top, self.schedule)
        return spaced(self.scale, top, max(round(steps * share), min(steps, 3)))

    def _until(self, ratio: float, levels: tuple[float, ...]) -> Until:
        """A light pass may start below a window's end. Its first half is then guided."""
        return Until(min(ratio, self.schedule.ratio(levels[0]) / 2))


def injected_band(sites: Sites, factor: int, radius: float) -> Band:
    """On a UNet the radius counts bins of the block's own map, as in the paper."""
    if sites.patch:
        return Band("mirrored", TOKEN_SPAN / (sites.patch * factor), above=radius)
    return Band("fft", FEATURE_SIDE, above=radius)
