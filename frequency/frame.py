"""The part of a picture to work on, at the model's size, and how to put the result back.

Pictures are (batch, height, width, channels). Sizes are (height, width).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from . import masks

Size = tuple[int, int]

CONTEXT = 1.6  # a crop's side, over that of the mask in it
MOST_ZOOM = 3.0  # beyond this, a model takes the blur of enlargement for the picture's style
MOST_OBLONG = 2.0


@dataclass(frozen=True)
class Frame:
    """For each picture a box of size `box` at a corner (top, left), worked on at `size`."""

    corners: tuple[Size, ...]
    box: Size
    size: Size

    def cut(self, pictures: Tensor) -> Tensor:
        return torch.cat([resized(crop, self.size) for crop in self._crops(pictures)])

    def cut_mask(self, mask: Tensor, size: Sequence[int]) -> Tensor:
        return torch.cat([masks.resized(crop, size) for crop in self._crops(mask)])

    def paste(self, pictures: Tensor, edits: Tensor, weights: Tensor) -> Tensor:
        """The pictures, blended towards the edits. Where the weight is 0 they stay bit for bit."""
        pasted = pictures.to("cpu", torch.float32, copy=True)
        for crop, edit, weight in zip(self._crops(pasted), edits, weights, strict=True):
            share = F.interpolate(weight[None, None], self.box, mode="bilinear")[0, ..., None]
            crop[..., :3].lerp_(resized(edit[None], self.box), share)
        return pasted

    def _crops(self, batch: Tensor) -> Iterator[Tensor]:
        batch = batch.expand(len(self.corners), *batch.shape[1:])
        for item, (top, left) in zip(batch.split(1), self.corners, strict=True):
            yield item[:, top : top + self.box[0], left : left + self.box[1]]


def whole(shape: Sequence[int], area: float, multiple: int) -> Frame:
    """All of each picture, at about `area` pixels and with sides that `multiple` divides."""
    batch, height, width = shape[:3]
    return Frame(((0, 0),) * batch, (height, width), fitted((height, width), area, multiple))


def around(mask: Tensor, area: float, multiple: int) -> Frame:
    """What each mask paints, with context. The boxes share one size, so that they make a batch."""
    spans = [[_painted(item.amax(1)), _painted(item.amax(0))] for item in mask]
    needed = [
        CONTEXT * max(end - start for start, end in axis) for axis in zip(*spans, strict=True)
    ]
    least = max(math.sqrt(area) / MOST_ZOOM, max(needed) / MOST_OBLONG)
    height, width = (
        min(math.ceil(max(side, least)), room)
        for side, room in zip(needed, mask.shape[1:], strict=True)
    )
    corners = tuple(
        (_centred(rows, height, mask.shape[1]), _centred(columns, width, mask.shape[2]))
        for rows, columns in spans
    )
    return Frame(corners, (height, width), fitted((height, width), area, multiple))


def fitted(size: Sequence[int], area: float, multiple: int) -> Size:
    zoom = math.sqrt(area / math.prod(size))
    height, width = (max(round(side * zoom / multiple), 1) * multiple for side in size)
    return height, width


def resized(pictures: Tensor, size: Size) -> Tensor:
    """Their colours alone, in float32 on the CPU."""
    colours = pictures[..., :3].float()
    if pictures.shape[1:3] == size:
        return colours.cpu()
    scaled = F.interpolate(colours.movedim(-1, 1), size, mode="bicubic", antialias=True)
    return scaled.clamp_(0, 1).movedim(1, -1).cpu()


def match_tone(edits: Tensor, originals: Tensor, weights: Tensor, cell: int) -> Tensor:
    """The edits, less the shift of tone that the VAE gave them.

    Where the weight is 0 the edit should equal the original, so the shift is measured there, in
    squares of `cell` pixels, and carried smoothly across the rest.
    """
    shift = F.avg_pool2d((originals - edits).movedim(-1, 1), cell)
    known = (F.max_pool2d(weights[:, None], cell) == 0).float()
    spread = F.interpolate(_spread(shift, known), edits.shape[1:3], mode="bilinear")
    return (edits + spread.movedim(1, -1)).clamp_(0, 1)


def _spread(values: Tensor, known: Tensor) -> Tensor:
    """Unknown values filled in from ever coarser averages of the known ones."""
    if values.shape[2:] == (1, 1):
        return values * known
    half = math.ceil(values.shape[2] / 2), math.ceil(values.shape[3] / 2)
    share = F.adaptive_avg_pool2d(known, half)
    mean = F.adaptive_avg_pool2d(values * known, half) / share.clamp(min=1e-6)
    coarse = _spread(mean, (2 * share).clamp(max=1))
    return F.interpolate(coarse, values.shape[2:], mode="bilinear").lerp(values, known)


def _painted(profile: Tensor) -> Size:
    painted = (profile > masks.BLANK).nonzero()
    return (int(painted[0]), int(painted[-1]) + 1) if len(painted) else (0, 0)


def _centred(span: Size, side: int, room: int) -> int:
    return min(max((sum(span) - side) // 2, 0), room - side)
