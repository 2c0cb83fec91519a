"""Step 1: pictures and masks become the regions that the model will work on. No network runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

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

    def cells(self, mask: Tensor | None, feather: int, factor: int) -> Tensor | None:
        """1 for the latent pixels that paint or its feather touches, in any of the pictures."""
        if mask is None:
            return None
        view = self.view
        own = [mask] if len(mask) == 1 else (mask[item][None] for item in view.items)
        painted = masks.resized(self.painted(reduce(torch.maximum, own)), view.size).sign()
        reach = masks.feathered(painted, round(feather * view.size[0] / view.box.height))
        return masks.resized(reach.sign(), [side // factor for side in view.size]).sign()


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
            groups = [self._crops(items, mask[0])]
        else:
            own = {item: found for item in items if (found := self._crops([item], mask[item]))}
            groups = list(self._runs(own, mask) if self.steady else own.values())
        if self.crops:
            return [region for group in groups for region in group]
        everything = Box(0, 0, *self.picture)
        return [self.whole(group[0].view.items, everything) for group in groups if group]

    def _crops(self, items: Sequence[int], mask: Tensor) -> list[Region]:
        area, regions = math.prod(self.size), []
        for paint in islands(mask, area):
            box = around(paint, self.picture, area, self.margin)
            size = self.size if box.size == self.picture else fitted(box.size, area, self.multiple)
            regions.append(Region(View(tuple(items), box, size, self.batch, self.picture), paint))
        return regions

    def _runs(self, own: dict[int, list[Region]], mask: Tensor) -> Iterator[list[Region]]:
        """Frames in a row share their regions, since a crop that moves would make them flicker."""
        shared: list[Region] = []
        joint, least = mask[0], 0
        for item, regions in own.items():
            if shared:
                joint, least = torch.maximum(joint, mask[item]), min(least, _area(regions))
                grown = self._crops((*shared[0].view.items, item), joint)
                if _area(grown) <= STEADY * least:
                    shared = grown
                    continue
                yield shared
            shared, joint, least = regions, mask[item], _area(regions)
        yield shared


def _area(regions: Sequence[Region]) -> int:
    return sum(math.prod(region.view.box.size) for region in regions)
