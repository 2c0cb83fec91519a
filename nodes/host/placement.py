"""Keeping what a CONDITIONING lines up with the picture in place, on a scaled crop of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import comfy.utils
import torch
from torch import Tensor

from ...frequency.frame import Box, Size, middle
from .model import Model
from .patches import is_guided
from .prompts import Conditioning, Prompt

AREA_UNIT = 8  # the host stores an area in pixels divided by this, whatever the model


@dataclass(frozen=True)
class View:
    """What a model sees: that `box` of some `items` of a batch, scaled to `size`.

    `batch` and `picture` are the length of the whole batch and the size of its pictures.
    """

    items: tuple[int, ...]
    box: Box
    size: Size
    batch: int
    picture: Size

    def rows(self, tensor: Tensor) -> Tensor:
        """The items' rows, of a tensor that has a row for each picture. Any other serves all."""
        every = len(tensor) != self.batch or len(self.items) == self.batch
        return tensor if every else tensor[list(self.items)]

    def cropped(self, maps: Tensor) -> Tensor:
        """The box, of maps whose last two axes span the whole picture at any size."""
        for axis in (-2, -1):
            zoom, side = maps.shape[axis] / self.picture[axis], maps.shape[axis]
            start = min(round(zoom * self.box[:2][axis]), side - 1)
            length = max(round(zoom * self.box.size[axis]), 1)
            maps = maps.narrow(axis, start, min(length, side - start))
        return self.rows(maps)

    def cells(self, area: Sequence[float], factor: int) -> tuple[int, ...] | None:
        """An area as (height, width, y, x), from picture pixels to the latent. None if outside."""
        sides, starts = [], []
        for axis in (0, 1):
            room, start = self.size[axis] // factor, area[2 + axis] - self.box[axis]
            first, last = (
                min(max(round(edge * room / self.box.size[axis]), 0), room)
                for edge in (start, start + area[axis])
            )
            sides.append(last - first)
            starts.append(first)
        return (*sides, *starts) if all(sides) else None


def can_crop(model: Model, *conditionings: Conditioning) -> bool:
    """Whether all that is lined up with the picture can follow a crop of it."""
    patches = model.model_options["transformer_options"].get("patches", {})
    hinted = any(hasattr(patch, "image") for kind in patches.values() for patch in kind)
    fixed = (
        "concat_latent_image" in extras or not _is_plain_control(extras.get("control"))
        for conditioning in conditionings
        for _, extras in conditioning
    )
    return not (hinted or is_guided(model) or any(fixed))


def framed(prompt: Prompt, view: View, factor: int) -> Prompt:
    """The prompt as it lies on that view. `factor` is picture pixels for each latent pixel."""

    @cache  # the host batches two prompts only if they share one object
    def control(original: Any) -> Any:
        copy, algorithm = original.copy(), original.upscale_algorithm
        copy.cond_hint_original = _hint(original.cond_hint_original, view, algorithm)
        copy.extra_concat_orig = [_hint(c, view, algorithm) for c in original.extra_concat_orig]
        earlier = original.previous_controlnet
        return copy.set_previous_controlnet(earlier and control(earlier))

    def entries(conditioning: Conditioning) -> Conditioning:
        moved = [(view.rows(tokens), _moved(e, view, factor)) for tokens, e in conditioning]
        kept: Conditioning = [[tokens, extras] for tokens, extras in moved if extras is not None]
        for _, extras in kept:
            if extras.get("control") and _is_plain_control(extras["control"]):
                extras["control"] = control(extras["control"])
        return kept

    return Prompt(entries(prompt.positive), entries(prompt.negative), prompt.cfg)


def reaches(conditioning: Conditioning, view: View, factor: int) -> bool:
    """Whether any of its prompts applies to some of the view."""
    return any(_moved(extras, view, factor) is not None for _, extras in conditioning)


def _moved(given: dict[str, Any], view: View, factor: int) -> dict[str, Any] | None:
    """A prompt's settings on that view, or None if its area or its mask lies outside."""
    extras = dict(given)
    for key in ("pooled_output", "attention_mask", "concat_latent_image", "concat_mask"):
        if torch.is_tensor(extras.get(key)):
            extras[key] = view.rows(extras[key])
    if "reference_latents" in extras:
        extras["reference_latents"] = [view.rows(r) for r in extras["reference_latents"]]
    if "mask" in extras:
        extras["mask"] = view.cropped(extras["mask"].reshape(-1, *extras["mask"].shape[-2:]))
        if not extras["mask"].any():
            return None
    if "gligen" in extras:
        kind, network, boxes = extras["gligen"]
        moved = ((box[0], view.cells(_in_pixels(box[1:], view), factor)) for box in boxes)
        extras["gligen"] = kind, network, [(text, *cells) for text, cells in moved if cells]
    if "area" in extras:
        if not (cells := view.cells(_in_pixels(extras.pop("area"), view), factor)):
            return None
        if cells[:2] != (view.size[0] // factor, view.size[1] // factor):
            extras["area"] = cells
    return extras


def _in_pixels(area: Sequence[Any], view: View) -> list[float]:
    """The host's area, of a picture or of a video, as (height, width, y, x)."""
    shares = area[0] == "percentage"
    numbers, units = (area[1:], view.picture) if shares else (area, (AREA_UNIT, AREA_UNIT))
    spatial = *numbers[: len(numbers) // 2][-2:], *numbers[-2:]
    return [number * unit for number, unit in zip(spatial, 2 * units, strict=True)]


def _hint(maps: Tensor, view: View, algorithm: str) -> Tensor:
    """The host would fit the middle of a hint to the picture, keeping its shape."""
    maps = middle(maps.shape[-2:], view.picture).of(maps.movedim(1, -1)).movedim(-1, 1)
    return comfy.utils.common_upscale(view.cropped(maps), *view.size[::-1], algorithm, "disabled")


def _is_plain_control(control: Any) -> bool:
    """Some packs put an object of their own in place of the hint."""
    return control is None or (
        torch.is_tensor(control.cond_hint_original)
        and _is_plain_control(control.previous_controlnet)
    )
