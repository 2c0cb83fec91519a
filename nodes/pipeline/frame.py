"""Step 1: pictures and masks become the regions that the model will work on. No network runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...frequency import masks
from ...frequency.frame import Box, Size, around, fitted, resized
from ...frequency.islands import islands
from ..host.placement import View

STEADY = 1.5  # frames of a clip share their crops while those grow by less than this, in area


@dataclass(frozen=True)
class Region:
    """One crop. `paint` is the box of its own island, or None where there is no mask."""

    view: View
    paint: Box | None = None

    @property
    def is_whole(self) -> bool:
        return self.view.box.size == self.view.picture and len(self.view.items) == self.view.batch

    def cut(self, pictures: Tensor) -> Tensor:
        """At the working size."""
        crops = self.view.box.of(pictures)
        return torch.cat([resized(crops[i : i + 1], self.view.size) for i in self.view.items])

    def painted(self, mask: Tensor) -> Tensor:
        """One mask of (1, height, width) within the crop, less the paint of other islands."""
        assert self.paint
        own = torch.zeros(1, *self.view.box.size)
        self.paint.within(self.view.box).of(own).copy_(masks.cleaned(self.paint.of(mask)))
        return own

    def cells(self, mask: Tensor | None, factor: int) -> Tensor | None:
        """1 for the latent pixels that any paint touches, in any of the region's pictures."""
        if mask is None:
            return None
        joint = self.painted(_joint(mask, self.view.items))
        return masks.resized(joint, [side // factor for side in self.view.size]).sign()


@dataclass(frozen=True)
class Framing:
    """How to frame one batch.

    Attributes:
        batch: The number of its pictures.
        picture: Their size.
        size: The working size of a whole picture. A crop gets the same area.
        multiple: What divides the sides of a working size.
        margin: The pixels around paint that an edit may reach.
        crops: Whether the model may be shown less than the whole picture.
        steady: Whether the pictures are the frames of a clip.
    """

    batch: int
    picture: Size
    size: Size
    multiple: int
    margin: int = 0
    crops: bool = True
    steady: bool = False

    def whole(self, items: Sequence[int], paint: Box | None = None) -> Region:
        box = Box(0, 0, *self.picture)
        return Region(View(tuple(items), box, self.size, self.batch, self.picture), paint)

    def regions(self, items: Sequence[int], mask: Tensor | None) -> list[Region]:
        """For those pictures of the batch. A picture with nothing painted gets none."""
        if not items or mask is None:
            return [self.whole(items)] if items else []
        if len(mask) == 1:
            return self._painted(items, mask)
        own = {item: found for item in items if (found := self._painted([item], mask))}
        if not self.steady:
            return [region for regions in own.values() for region in regions]
        return [region for run in self._runs(own, mask) for region in run]

    def _painted(self, items: Sequence[int], mask: Tensor) -> list[Region]:
        area = math.prod(self.size)
        found = islands(_joint(mask, items)[0], area)
        if found and not self.crops:
            return [self.whole(items, Box(0, 0, *self.picture))]
        regions = []
        for paint in found:
            box = around(paint, self.picture, area, self.margin)
            size = self.size if box.size == self.picture else fitted(box.size, area, self.multiple)
            regions.append(Region(View(tuple(items), box, size, self.batch, self.picture), paint))
        return regions

    def _runs(self, own: dict[int, list[Region]], mask: Tensor) -> Iterator[list[Region]]:
        """Frames in a row share their regions, since a crop that moves would make them flicker."""
        shared: list[Region] = []
        for item, regions in own.items():
            if shared:
                items = (*shared[0].view.items, item)
                joint = self._painted(items, mask)
                if _area(joint) <= STEADY * min(_area(own[i]) for i in items):
                    shared = joint
                    continue
                yield shared
            shared = regions
        yield shared


def _joint(mask: Tensor, items: Sequence[int]) -> Tensor:
    if len(mask) == 1:
        return mask
    return mask[items[0]][None] if len(items) == 1 else mask[list(items)].amax(0, keepdim=True)


def _area(regions: Sequence[Region]) -> int:
    return sum(math.prod(region.view.box.size) for region in regions)
