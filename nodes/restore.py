"""The node that lays any editor's result back on its source."""

from typing import Any, get_args

import torch
import torch.nn.functional as F
from comfy_api.latest import io
from torch import Tensor

from ..frequency import masks
from ..frequency.confine import Scope
from ..frequency.finish import Canvas, compare, for_comparison, shares
from ..frequency.frame import Box, flattened
from ..frequency.islands import islands
from ..frequency.register import IN_PLACE, Placement, register
from .host.graph import check_cancelled, say
from .host.model import compute_device
from .inputs.lists import numbered, paired
from .inputs.masks import blank_mask, masks_for
from .inputs.pictures import check_batch, check_picture, in_colour, with_alpha
from .inputs.widgets import advanced, alpha_input, finish_inputs, schema

SMALLEST = 16  # pixels a side


class Restore(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "pixel shift",
            "colour shift",
            "detail transfer",
            "stitch",
            node_id="FrequencyRestore",
            display_name="Frequency Restore",
            description="Lays an edited picture back on its source: no shift, tint or lost detail.",
            inputs=[
                io.Image.Input("source", tooltip="The picture before the edit, at its full size."),
                io.Image.Input("edited", tooltip="Any editor's result, at any size."),
                io.Mask.Input("mask", optional=True, tooltip="Only the white area takes the edit."),
                alpha_input(),
                advanced(
                    io.Combo.Input(
                        "scope",
                        options=list(get_args(Scope)),
                        optional=True,
                        default="auto",
                        tooltip="local: undo any tint, and keep the source outside what changed. "
                        "whole: every change of colour is meant. auto guesses.",
                    )
                ),
                *finish_inputs(),
            ],
            outputs=[
                io.Image.Output(
                    tooltip="The edit, at the size of the source.", is_output_list=True
                ),
                io.Mask.Output(tooltip="Where the picture changed.", is_output_list=True),
            ],
            is_input_list=True,
        )

    @classmethod
    def execute(cls, **lists: list[Any]) -> io.NodeOutput:
        items, painted, results, strays = paired(cls, lists), False, [], []
        for number, inputs in enumerate(items):
            with numbered(number, len(items)):
                painted |= _checked(**inputs)
        if not painted:
            raise blank_mask("mask")
        for number, inputs in enumerate(items):
            with numbered(number, len(items)):
                image, changed, lined_up = _restored(**inputs)
            results.append((image, changed))
            strays += [not each for each in lined_up]
        if any(strays):
            which = ", ".join(str(n) for n, stray in enumerate(strays, start=1) if stray)
            say(
                f"edited{f' (picture {which})' if len(strays) > 1 else ''} could not be lined up "
                "with source, so it was only scaled to its size."
            )
        return io.NodeOutput(*map(list, zip(*results, strict=True)))


def _checked(source: Tensor, edited: Tensor, mask: Tensor | None = None, **_: Any) -> bool:
    """Whether there is anything to do."""
    check_picture(source, SMALLEST, "source")
    check_picture(edited, SMALLEST, "edited")
    check_batch("source", len(source), len(edited), "edited")
    return mask is None or any(islands(each, 1) for each in _masks(source, edited, mask))


def _masks(source: Tensor, edited: Tensor, mask: Tensor) -> Tensor:
    return masks_for(source.expand(len(edited), -1, -1, -1), mask, "edited")


def _restored(
    source: Tensor,
    edited: Tensor,
    mask: Tensor | None = None,
    alpha: Tensor | None = None,
    scope: Scope = "auto",
    detail: float = 1.0,
    amount: float = 1.0,
    feather: int = 4,
) -> tuple[Tensor, Tensor, list[bool]]:
    """The IMAGE, the MASK, and whether each picture could be lined up."""
    mask = None if mask is None else _masks(source, edited, mask)
    source, edited = with_alpha(in_colour(source), alpha), in_colour(edited)
    source = source.expand(len(edited), -1, -1, -1)
    # Unless both have alpha, the editor saw the colours under it, and those are compared.
    channels = min(source.shape[3], edited.shape[3])
    canvas, placements = Canvas(source[..., :channels]), []
    for item, picture in enumerate(canvas.source):
        check_cancelled()
        edit = flattened(edited[item, ..., :channels]).to(compute_device())
        small = for_comparison(picture, edit)
        placements.append(placement := register(small, edit))
        if placement is None:
            layers = compare(small, edit, 0.0, "whole")
        else:
            layers = compare(small, edit, detail, scope, placement)
        painted = None if mask is None else masks.cleaned(mask[item % len(mask)][None])
        canvas.lay(layers, item, Box(0, 0, *picture.shape[:2]), shares(painted, feather, amount))
    image = canvas.result
    if source.shape[3] > channels:
        image = torch.cat([image, source[..., 3:].to(image)], 3)
    elif edited.shape[3] > channels:
        image = torch.cat([image, _alpha_in_place(edited, placements, image.shape[1:3])], 3)
    return image, canvas.changed, [placement is not None for placement in placements]


def _alpha_in_place(edited: Tensor, placements: list[Placement | None], size: torch.Size) -> Tensor:
    """That of edits which cut their subject out."""
    maps = edited[:, None, None, ..., 3].float().cpu()
    moved = [(p or IN_PLACE).warped(own)[0] for p, own in zip(placements, maps, strict=True)]
    return F.interpolate(torch.cat(moved), size, mode="bilinear").clamp_(0, 1).movedim(1, -1)
