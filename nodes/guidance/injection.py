"""FGD's high-frequency injection: the high band of some blocks' features follows the source."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.bands import FEATURE_SIDE, PICTURE_SIDE, Band, substitute
from ...frequency.device import upload
from ...frequency.schedule import nearest
from ...frequency.trajectory import Reference
from ..host.capture import obstacle
from ..host.model import Model
from ..host.patches import edit_features, reserve_memory
from ..host.run import Edit, Run
from ..host.sites import Sites
from .extent import Extent
from .fit import check_run
from .replay import expect


@dataclass(frozen=True)
class Injection:
    """What to inject.

    Attributes:
        blocks: Each injected block, with its own extent.
        band: The frequencies of a block's map that follow the source.
        captured: The blocks whose features are kept. With more than `blocks`, another strength
            needs no new capture.
        feature_level: The sigma at which a transformer is shown the noiseless source. None takes
            the features of the inversion's last level, which saves that pass.
    """

    blocks: Mapping[int, Extent]
    band: Band
    captured: tuple[int, ...]
    feature_level: float | None = None


@dataclass(frozen=True)
class InjectionGuide:
    injection: Injection
    reference: Reference

    def patch(self, model: Model) -> Model:
        held = sum(self.reference.features[0][block].nbytes for block in self.injection.blocks)
        return edit_features(reserve_memory(model, lambda _: held), self.prepare)

    def prepare(self, run: Run) -> Mapping[int, Edit]:
        check_injectable(run.model, run.shape)
        check_run(self.reference.trajectory, run)
        expect(run, self.reference.trajectory)

        @lru_cache(len(self.injection.blocks))  # one level stays on the device
        def features(level: int, block: int, device: torch.device) -> Tensor:
            return upload(self.reference.features[level][block], device)

        def inject(block: int, h: Tensor, sigma: float, sides: list[int]) -> Tensor:
            source = features(nearest(self.reference.levels, sigma), block, h.device)
            if len(source) > 1:
                source = torch.stack([source[side] for side in sides])
            if source.shape[-2:] != h.shape[-2:]:  # a later patch shrinks a UNet's maps
                maps = F.interpolate(source.flatten(0, 1).float(), h.shape[-2:], mode="bilinear")
                source = maps.unflatten(0, source.shape[:2])
            return substitute(h, source, self.injection.band)

        return {
            block: extent.confine(partial(inject, block), run, leading=1)
            for block, extent in self.injection.blocks.items()
        }


def injected_band(sites: Sites, factor: int, radius: float, span: int) -> Band:
    """Above `radius` cycles in `span` picture pixels, where a latent pixel is `factor` of those.

    On a UNet it counts bins of the block's own map, as in the paper: 16 a side for 512 pixels.
    """
    if sites.patch:
        return Band("mirrored", span / (sites.patch * factor), above=radius)
    return Band("fft", FEATURE_SIDE * span / PICTURE_SIDE, above=radius)


def check_injectable(model: Model, shape: torch.Size) -> None:
    if found := obstacle(model, shape):
        raise ValueError("{}, so its features cannot be injected. {}".format(*found))
