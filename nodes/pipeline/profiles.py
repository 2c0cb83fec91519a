"""Each model family's numbers. To tune a family on real weights, edit its row.

A ratio is noise over signal, which means the same on every schedule. A radius counts cycles across
the family's native picture, of which a subject fills the same share at any resolution.
"""

import math
from dataclasses import dataclass, replace

from ...frequency.bands import INJECTION_RADIUS, PICTURE_SIDE, Band
from ..host.model import Model, family_names, is_unet
from ..host.sites import Sites


@dataclass(frozen=True)
class Profile:
    """What Frequency Translate does on one family.

    Attributes:
        side: The side, in pixels, of a square as large as the pictures that it was trained on.
        start: The ratio at which `structure` starts its replay.
        new_subject_start: The same for `style`, which draws a new subject.
        free_start: The same for `surroundings`, and for an instruction edit.
        style_band_end: The ratio at which `style` lets go of the source's low band.
        clings: Whether it holds on to the old subject under `style`. That then drops the old
            subject's detail, and keeps the colours as a look does.
        look_texture: How closely the fine band follows a look under `structure`.
        injection_radius: Features above it are injected.
        band_scale: What the papers' thresholds on the latent are multiplied by.
        injected_depth: A transformer's first and last injected block, as shares of its depth.
        injection_end: The ratio below which a transformer's blocks, or any extra ones, are free.
        feature_ratio: The ratio at which a transformer's features are captured.
        band_end: The ratios at which FBSDiff lets go of its band, at strengths 0.5 and 1.
        look_end: The ratio below which a look no longer guides.
    """

    side: int
    start: float
    new_subject_start: float
    free_start: float
    style_band_end: float
    clings: bool
    look_texture: float
    injection_radius: float = INJECTION_RADIUS
    band_scale: float = 1.0
    injected_depth: tuple[float, float] = (13 / 56, 19 / 56)  # ReFlex's blocks of Flux's 0 to 56
    injection_end: float = 0.6
    feature_ratio: float = 0.4
    band_end: tuple[float, float] = (1.3, 0.35)
    look_end: float = 0.15

    def blocks(self, sites: Sites) -> tuple[int, ...]:
        """The injected blocks. A UNet's are the first two of its finest level of full width."""
        if sites.patch:
            first, last = (round(share * (sites.count - 1), 6) for share in self.injected_depth)
            return tuple(range(math.floor(first), math.ceil(last) + 1))
        widest = [block for block, width in enumerate(sites.widths) if width == max(sites.widths)]
        first = sites.strides.index(sites.strides[widest[-1]])
        return first, first + 1

    def band(self, papers: Band) -> Band:
        """A band that the papers state for 512 pixels, with as many cycles across this picture."""
        scale = self.band_scale * PICTURE_SIDE / self.side
        return replace(papers, above=scale * papers.above, up_to=scale * papers.up_to)


UNET = Profile(
    side=1024,
    start=3.4,
    new_subject_start=3.4,
    free_start=8.0,
    style_band_end=1.15,
    clings=False,
    look_texture=1.0,
)
TRANSFORMER = Profile(
    side=1024,
    start=9.0,
    new_subject_start=20.0,
    free_start=32.0,
    style_band_end=4.0,
    clings=True,
    look_texture=0.25,
)
PROFILES = {
    "SD15 UNet": replace(UNET, side=512),
    "SD15 UNet, v-prediction": replace(UNET, side=768),
    "QwenImage": replace(TRANSFORMER, side=1328),
    "WAN21_T2V, 1536 wide": replace(TRANSFORMER, side=632),  # 832x480
    "Lens": replace(TRANSFORMER, side=1440),
    "HiDreamO1": replace(TRANSFORMER, side=2048),
    # The small transformers in tools/. Their 8x8 tokens leave no room for the papers' radii.
    "SD15 transformer": replace(
        TRANSFORMER, side=128, injection_radius=1.0, band_scale=0.25, injected_depth=(0, 0.5)
    ),
}


def profile_of(model: Model) -> Profile:
    rows = (PROFILES[name] for name in family_names(model) if name in PROFILES)
    return next(rows, UNET if is_unet(model) else TRANSFORMER)
