"""Laying an edit on its source, at the source's size and with the source's own detail.

An edit is compared with its source once, at a small size. That gives smooth layers, which are
enlarged and applied in strips. Pictures are (height, width, channels), in 0..1.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .cast import Cast, fit_cast
from .confine import Scope, confined, without_ghosts
from .detail import Bands, fit_detail, mapped
from .enlarge import Enlarger
from .filters import filled, halved, power, ramp, stretched
from .frame import Box, fitted, flattened, resized
from .masks import feathered
from .register import IN_PLACE, Placement

LARGEST_EDIT = 2**21  # pixels; a larger edit is compared as if it had this many
STRIP = 2**18  # pixels; a strip's buffers fit a CPU's cache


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
    cast = fit_cast(own.low, theirs.low, seen * (1 - 0.99 * weight))  # of what stayed, if any did
    maps, trust = fit_detail(own, theirs, cast, seen, local=part is not None)
    if part is not None:
        trust = without_ghosts(trust, part, power(theirs.low - own.low).sqrt())
    trust = (detail * trust).lerp(torch.ones_like(trust), placement.lost(seen))
    offset = trust * (theirs.low - mapped(maps, own.low))
    return Layers(edit[0], placement, torch.cat([trust * maps, offset, trust, weight], 1)[0])


def seamless(source: Tensor, edit: Tensor, paint: Tensor) -> Tensor:
    """The edit, shifted smoothly in tone so that it meets the source at the edge of the paint.

    A model draws on whole latent pixels, so it blends in only beyond the paint, where it is cut
    off. All three have one size, and `paint` is (height, width).
    """
    outside = (paint == 0).float()[None, None]
    missed, known = (source - edit).movedim(-1, 0)[None] * outside, outside
    for _ in range(2):
        missed, known = halved(missed), halved(known)
    missed, edge = missed / known.clamp(min=1e-6), known * F.max_pool2d(1 - known, 3, 1, 1).sign()
    shift = filled(missed, edge).lerp(missed, known)
    return edit + stretched(shift, outside)[0].movedim(0, -1)


def shares(paint: Tensor | None, feather: int, amount: float) -> Tensor:
    """How much of an edit may show, from a mask of (1, height, width), which is overwritten."""
    return torch.tensor(amount) if paint is None else feathered(paint, feather)[0].mul_(amount)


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
            colours, own = given[..., :3].movedim(-1, 0).contiguous(), edit.strip(number)
            if given.shape[2] > 3:  # the edit shows them on a ground, which is taken out again
                own += colours - flattened(given).movedim(-1, 0)
                share = share * (given[..., 3] > 0)
            maps, offset, trust = smooth.strip(number).split([9, 3, 1])
            finished = offset.addcmul_(own, 1 - trust).add_(mapped(maps, colours))
            if layers.grade:
                finished = layers.grade(colours.lerp(finished, weight))
            share = share.cpu()
            result[strip, :, :3].movedim(-1, 0).lerp_(finished.clamp_(0, 1).cpu(), share)
            marks[strip].clamp_(min=share)
