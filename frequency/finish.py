"""Laying an edit on its source, at the source's size and with the source's own detail.

An edit is compared with its source once, at a small size. That gives smooth layers, which are
enlarged and applied in strips. Pictures are (height, width, channels), in 0..1.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cast import Cast, fit_cast
from .confine import Scope, confined, without_ghosts
from .detail import Bands, fit_detail, mapped
from .enlarge import Enlarger
from .filters import halved, power, ramp, stretched
from .frame import Box, fitted, flattened, resized
from .register import IN_PLACE, Placement

LARGEST_EDIT = 2**21  # pixels; a larger edit is compared as if it had this many
STRIP = 2**18  # pixels; a strip's buffers fit a CPU's cache
THINNEST = 0.25  # the alpha below which an edit is no longer amplified to show through


@dataclass(frozen=True, eq=False)
class Layers:
    """The finished edit is edit * (1 - trust) + maps @ source + offset, and it shows by `weight`.

    Attributes:
        edit: As (3, h, w), on its own grid, which `placement` relates to the source's.
        smooth: The 9 maps, 3 offsets, trust and weight, as (14, h, w) on a small grid.
        grade: A last colour map, for the whole picture.
    """

    edit: Tensor
    placement: Placement
    smooth: Tensor
    grade: Cast | None = None


def for_comparison(source: Tensor, edit: Tensor) -> Tensor:
    """The source with about the edit's area, and even sides."""
    area = min(edit.shape[0] * edit.shape[1], LARGEST_EDIT)
    return resized(source[None], fitted(source.shape[:2], area, 2))[0]


def compare(
    source: Tensor,
    edit: Tensor,
    detail: float = 1.0,
    scope: Scope = "auto",
    placement: Placement = IN_PLACE,
    moved: Tensor | None = None,
) -> Layers:
    """The layers of an edit, on its device. `source` is its picture, at any size.

    `moved`, as (h, w) of any size, is 0 where the edit is known to mean no change.
    """
    before = for_comparison(source, edit).to(edit.device).movedim(-1, 0)[None]
    after, covered = placement.undone(edit, (before.shape[2], before.shape[3]))
    own, edit, seen = Bands.of(before), edit.movedim(-1, 0)[None], (halved(covered) == 1).float()
    theirs = Bands.of(torch.where(covered > 0, after, fit_cast(before, after, covered)(before)))
    weight = torch.ones_like(seen) if moved is None else stretched(moved[None, None], seen)
    undo, part = confined(own, theirs, seen, weight, scope)
    if undo:
        edit, theirs = undo(edit), Bands.of(torch.where(covered > 0, undo(after), before))
    if part is not None:
        weight = weight * part
    cast = fit_cast(own.low, theirs.low, seen * (1 - 0.99 * weight))
    maps, trust = fit_detail(own, theirs, cast, seen, local=part is not None)
    if part is not None:
        trust = without_ghosts(trust, part, power(theirs.low - own.low).sqrt())
    trust = (detail * trust).lerp(torch.ones_like(trust), placement.lost(seen))
    offset = trust * (theirs.low - mapped(maps, own.low))
    return Layers(edit[0], placement, torch.cat([trust * maps, offset, trust, weight], 1)[0])


class Canvas:
    """A batch of full-size pictures, on which edits are laid.

    Attributes:
        source: The pictures as they were given, RGB or RGBA, on any device.
        result: A copy on the CPU. Where no edit shows, or nothing is visible, it keeps its bits.
        changed: How far an edit shows at each pixel.
    """

    def __init__(self, source: Tensor) -> None:
        self.source, self.result = source, source.to("cpu", torch.float32, copy=True)
        self.changed = torch.zeros(source.shape[:3])

    def lay(self, layers: Layers, item: int, box: Box, paint: Tensor) -> None:
        """Blend an edit into that box of one picture, as far as `paint` lets it."""
        source, result, marks = (box.of(t)[item] for t in (self.source, self.result, self.changed))
        rows, device, paint = max(STRIP // box.width, 1), layers.edit.device, paint.expand(box.size)
        smooth, weights = (Enlarger(maps, box.size, rows) for maps in layers.smooth.split([13, 1]))
        edit = Enlarger(layers.edit, box.size, rows, *layers.placement)
        for number, top in enumerate(range(0, box.height, rows)):
            strip = slice(top, top + rows)
            weight = ramp(weights.strip(number)[0], 1e-3, 1 - 1e-3)
            share = paint[strip].to(device) * (1 if layers.grade else weight)
            if not share.any():
                continue
            given = source[strip].to(device, torch.float32)
            shown = flattened(given).movedim(-1, 0).contiguous()
            maps, offset, trust = smooth.strip(number).split([9, 3, 1])
            finished = offset.addcmul_(edit.strip(number), 1 - trust).add_(mapped(maps, shown))
            if layers.grade:
                finished = layers.grade(shown.lerp(finished, weight))
            if given.shape[2] > 3:
                alpha, colours = given[..., 3], given[..., :3].movedim(-1, 0)
                finished = colours + (finished - shown) / alpha.clamp(min=THINNEST)
                share = share * (alpha > 0)
            share = share.cpu()
            result[strip, :, :3].movedim(-1, 0).lerp_(finished.clamp_(0, 1).cpu(), share)
            marks[strip].clamp_(min=share)
