"""Each model family's numbers. To tune a family on real weights, edit its row.

A ratio is noise over signal, which means the same on every schedule. A radius counts cycles.
"""

import math
from dataclasses import dataclass, replace

from ..host.model import Model, family_name, noise_schedule
from ..host.sites import Sites


@dataclass(frozen=True)
class Profile:
    """What Frequency Translate does on one family.

    Attributes:
        side: The side, in pixels, of a square as large as the pictures that it was trained on.
        start: The ratio at which a replay starts.
        new_subject_start: The same for `style`, which draws a new subject.
        style_band_end: The ratio at which `style` lets go of the source's low band.
        style_as_look: Whether `style` keeps the colours as a look does, and not by covariance.
        frees_last_step: Whether `structure` leaves its last step unguided.
        look_texture: How closely the fine band follows a look under `structure`.
        injected_depth: A transformer's first and last injected block, as shares of its depth.
        injection_end: The ratio below which a transformer's blocks, or any extra ones, are free.
        feature_ratio: The ratio at which a transformer's features are captured.
        band_end: The ratios at which FBSDiff lets go of its band, at strengths 0.5 and 1.
        look_end: The ratio below which a look no longer guides.
    """

    side: int
    start: float
    new_subject_start: float
    style_band_end: float
    style_as_look: bool
    frees_last_step: bool
    look_texture: float
    injected_depth: tuple[float, float] = (13 / 56, 19 / 56)  # ReFlex's blocks of Flux's 0 to 56
    injection_end: float = 0.6
    feature_ratio: float = 0.7
    band_end: tuple[float, float] = (1.3, 0.35)
    look_end: float = 0.3

    def blocks(self, sites: Sites) -> tuple[int, ...]:
        """The injected blocks. A UNet's are the first two of its finest level of full width."""
        if sites.patch:
            first, last = (share * (sites.count - 1) for share in self.injected_depth)
            return tuple(range(math.floor(first + 1e-9), math.ceil(last - 1e-9) + 1))
        widest = max(level.width for level in sites.levels)
        first = max(level.first for level in sites.levels if level.width == widest)
        return first, first + 1


UNET = Profile(
    side=1024,
    start=3.4,
    new_subject_start=3.4,
    style_band_end=1.15,
    style_as_look=False,
    frees_last_step=False,
    look_texture=1.0,
)
TRANSFORMER = Profile(
    side=1024,
    start=6.5,
    new_subject_start=20.0,
    style_band_end=4.0,
    style_as_look=True,
    frees_last_step=True,
    look_texture=0.25,
)
SIDES = {"SD15": 512, "SD15 v": 768, "QwenImage": 1328}


def profile_of(model: Model) -> Profile:
    usual = TRANSFORMER if noise_schedule(model).flow else UNET
    return replace(usual, side=SIDES.get(family_name(model), usual.side))
