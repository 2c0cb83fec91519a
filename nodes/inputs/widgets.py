"""The parts of a schema that several nodes share."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from comfy_api.latest import io

from ...frequency.bands import FBSDIFF_BANDS, LATENT_SIDE, Band

CATEGORY = "frequency guidance"
STEPS = 20
CUSTOM = "custom"

TrajectoryType = io.Custom("FREQUENCY_TRAJECTORY")
AnyInput = TypeVar("AnyInput", bound=io.Input)


def schema(*aliases: str, **fields: Any) -> io.Schema:
    """A node's schema in the pack's category, which search also finds by the aliases."""
    made = io.Schema(category=CATEGORY, **fields)
    made.search_aliases = list(aliases)  # 0.3.75 has no argument for it
    return made


def advanced(widget: AnyInput) -> AnyInput:
    widget.extra_dict["advanced"] = True  # 0.3.75 has no argument for it
    return widget


def fraction_input(name: str, default: float, tooltip: str, least: float = 0.0) -> io.Input:
    return io.Float.Input(name, default=default, min=least, max=1.0, step=0.01, tooltip=tooltip)


def threshold_input(name: str, default: float, most: float, tooltip: str) -> io.Input:
    return io.Float.Input(name, default=default, min=0.0, max=most, step=0.5, tooltip=tooltip)


def cfg_input(default: float, tooltip: str) -> io.Input:
    return io.Float.Input("cfg", default=default, min=0.0, max=100.0, step=0.1, tooltip=tooltip)


def alpha_input() -> io.Input:
    tooltip = "For a cut-out: Load Image's MASK. The result is then transparent too."
    return io.Mask.Input("alpha", optional=True, tooltip=tooltip)


def finish_inputs() -> list[io.Input]:
    """How an edit is laid on its source."""
    share = {"optional": True, "default": 1.0, "min": 0.0, "max": 1.0, "step": 0.01}
    detail = "How much of the source's own detail returns where the content is still the same."
    amount = "How much of the edit shows. 0 returns the source."
    feather = "Source pixels around the mask over which the edit fades. 0 changes none of them."
    return [
        advanced(io.Float.Input("detail", tooltip=detail, **share)),
        advanced(io.Float.Input("amount", tooltip=amount, **share)),
        advanced(
            io.Int.Input("feather", optional=True, default=4, min=0, max=512, tooltip=feather)
        ),
    ]


def seed_input() -> io.Input:
    return io.Int.Input(
        "seed",
        default=0,
        min=0,
        max=2**64 - 1,
        control_after_generate="fixed",
        tooltip="Picks the noise. Keep it fixed while you try prompts, so the inversion is reused.",
    )


def trajectory_input() -> io.Input:
    return TrajectoryType.Input("trajectory", tooltip="The source, from either inversion node.")


def extent_inputs(end_percent: float) -> list[io.Input]:
    """How strongly, when and where a guidance node acts."""
    clock = "0 is pure noise and 1 the finished picture, whatever the sampler's denoise."
    return [
        fraction_input("strength", 1.0, "How much of the change each step takes. 0 is off."),
        advanced(fraction_input("start_percent", 0.0, f"When guidance begins: {clock}")),
        fraction_input("end_percent", end_percent, f"When guidance ends: {clock}"),
        io.Mask.Input(
            "mask", optional=True, tooltip="Guides only where it is white; grey guides partly."
        ),
    ]


def band_input(band: str, name: str, default: float, most: float, meaning: str) -> io.Input:
    """A setting that only one choice of band uses. The editor greys it out for the others."""
    widget = threshold_input(name, default, most, f"For the {band} band only: {meaning}")
    widget.display_name = f"{name} ({band})"
    return widget


def custom_band_inputs() -> list[io.Input]:
    unit = "in u + v on a 64x64 latent"
    return [
        band_input(CUSTOM, "above", 5.0, 128.0, f"its lower edge, {unit}. 0 has no lower edge."),
        band_input(CUSTOM, "up_to", 80.0, 128.0, f"its upper edge, {unit}. 128 has no upper edge."),
    ]


def dct_band(band: str, above: float, up_to: float) -> Band:
    """The band that a preset's name, or the custom widgets, stand for."""
    if band != CUSTOM:
        return FBSDIFF_BANDS[band]
    if above and above >= up_to:
        raise ValueError(f"above ({above}) leaves the band empty. Set it below up_to ({up_to}).")
    return Band("dct", LATENT_SIDE, above or -math.inf, up_to)


def check_widgets(node: type[io.ComfyNode], values: Mapping[str, Any]) -> None:
    """The host checks a widget's range and choices, but not those of a value linked into it."""
    for widget in node.define_schema().inputs:
        if (value := values.get(widget.id)) is None:
            continue
        if widget.io_type in ("INT", "FLOAT") and not widget.min <= value <= widget.max:
            raise ValueError(f"{widget.id} is {value}. Use {widget.min} to {widget.max}.")
        if widget.io_type == "COMBO" and value not in widget.options:
            choices = ", ".join(widget.options)
            raise ValueError(f"{widget.id} is '{str(value)[:40]}'. Use one of: {choices}.")
