"""The node that lays any editor's result back on its source."""

from typing import Any, get_args

import torch
from comfy_api.latest import io
from torch import Tensor

from ..frequency import masks
from ..frequency.confine import Scope
from ..frequency.finish import Canvas, compare, for_comparison
from ..frequency.frame import Box, flattened
from ..frequency.register import IN_PLACE, register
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
                canvas, lined_up = _restored(**inputs)
            results.append((canvas.result, canvas.changed))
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
    return mask is None or bool(_masks(source, edited, mask).amax() > masks.BLANK)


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
) -> tuple[Canvas, list[bool]]:
    """The finished pictures, and whether each could be lined up."""
    mask = None if mask is None else _masks(source, edited, mask)
    canvas = Canvas(with_alpha(in_colour(source), alpha).expand(len(edited), -1, -1, -1))
    box, lined_up = Box(0, 0, *source.shape[1:3]), []
    for item, (picture, given) in enumerate(zip(canvas.source, in_colour(edited), strict=True)):
        check_cancelled()
        edit = flattened(given).to(compute_device())
        small = for_comparison(picture, edit)
        placement = register(small, edit)
        lined_up.append(placement is not None)
        if placement is None:
            layers = compare(small, edit, 0.0, "whole", IN_PLACE)
        else:
            layers = compare(small, edit, detail, scope, placement)
        paint = torch.tensor(amount)
        if mask is not None:
            painted = masks.cleaned(mask[item % len(mask)][None])
            paint = masks.feathered(painted, feather)[0].mul_(amount)
        canvas.lay(layers, item, box, paint)
    return canvas, lined_up
