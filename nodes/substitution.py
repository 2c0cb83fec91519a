"""The two nodes that put a band of the source into the latent before each step."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..frequency.bands import FBSDIFF_BANDS, STYLE_BAND, STYLE_RADIUS
from ..frequency.colour import adain, match_covariance
from ..frequency.trajectory import Trajectory
from .guidance.extent import Extent, Percents
from .guidance.fit import check_model
from .guidance.latent import LatentGuide, Style, Substitution
from .host.editing import Sampler, editing
from .host.model import Model
from .inputs.widgets import (
    CUSTOM,
    advanced,
    custom_band_inputs,
    dct_band,
    extent_inputs,
    fraction_input,
    schema,
    threshold_input,
    trajectory_input,
)

STATISTICS = {"covariance": match_covariance, "per channel": adain}


class BandSubstitute(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            node_id="FrequencyBandSubstitute",
            display_name="Frequency Band Substitute",
            description="FBSDiff: keeps one frequency band of the source while any KSampler runs.",
            inputs=[
                io.Model.Input("model", tooltip="The model to guide."),
                trajectory_input(),
                io.Combo.Input(
                    "band",
                    options=[*FBSDIFF_BANDS, CUSTOM],
                    default="low",
                    tooltip="low keeps appearance, mid keeps layout, high keeps contours.",
                ),
                *custom_band_inputs(),
                *extent_inputs(end_percent=0.56),  # the paper guides 28 of its 50 steps
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        trajectory: Trajectory,
        band: str,
        above: float,
        up_to: float,
        **settings: Any,
    ) -> io.NodeOutput:
        extent, kept = Extent.of_widgets(**settings), dct_band(band, above, up_to)
        if not extent.strength:
            return io.NodeOutput(model)
        check_model(trajectory, model)
        return io.NodeOutput(LatentGuide(Substitution(kept, extent), trajectory).patch(model))


class LowFreqAdaINSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FGD",
            "style transfer",
            node_id="LowFreqAdaINSampler",
            display_name="Low-Frequency AdaIN Sampler",
            description="FGD style: keeps the source's lowest frequencies and its colours.",
            inputs=[
                trajectory_input(),
                io.Sampler.Input("sampler", tooltip="DDPM Inversion's sampler, or any other."),
                threshold_input(
                    "radius",
                    STYLE_RADIUS,
                    46.0,
                    "Frequencies kept, on a 64x64 latent. 5 to 10 keep style; 20 keeps shapes too.",
                ),
                fraction_input("adain", 1.0, "How closely the colours follow the source's."),
                advanced(
                    io.Combo.Input(
                        "statistics",
                        options=list(STATISTICS),
                        default="covariance",
                        tooltip="'per channel' is the paper's; 'covariance' keeps hues better.",
                    )
                ),
                advanced(
                    fraction_input(
                        "band_end_percent",
                        0.6,
                        "When the frequencies are let go and only the colours stay guided. "
                        "The paper's 1 leaves cloudy backdrops; 0 guides colours alone.",
                    )
                ),
                *extent_inputs(end_percent=1.0),
            ],
            outputs=[io.Sampler.Output()],
        )

    @classmethod
    def execute(
        cls,
        trajectory: Trajectory,
        sampler: Sampler,
        radius: float,
        adain: float,
        statistics: str,
        band_end_percent: float,
        **settings: Any,
    ) -> io.NodeOutput:
        extent, start = Extent.of_widgets(**settings), settings["start_percent"]
        if not extent.strength:
            return io.NodeOutput(sampler)
        if not adain and band_end_percent <= start:
            raise ValueError(
                "adain is 0 and band_end_percent is not past start_percent, so nothing is guided. "
                "Raise one of them, or set strength to 0."
            )
        band_window = Percents(start, min(settings["end_percent"], band_end_percent))
        if not adain:  # only the band acts, so a run must reach into the band's window
            extent = replace(extent, window=band_window)
        band = replace(STYLE_BAND, up_to=radius)
        style = Style(band, extent, band_window, adain, STATISTICS[statistics])
        return io.NodeOutput(editing(sampler, LatentGuide(style, trajectory).prepare))
