"""The two nodes that put a band of the source into the latent before each step."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..frequency.bands import FBSDIFF_BANDS, LATENT_SIDE, STYLE_RADIUS, Band, substitute
from ..frequency.colour import adain, match_covariance
from ..frequency.trajectory import Trajectory
from .guidance import Guidance, check_model, check_run, guidance_inputs
from .host.model import Model, percent_to_sigma
from .host.patches import edit_latents
from .host.samplers import Edit, Run, Sampler, editing
from .inputs.widgets import (
    CATEGORY,
    CUSTOM,
    advanced,
    custom_band_inputs,
    dct_band,
    fraction_input,
    threshold_input,
    trajectory_input,
)

STATISTICS = {"covariance": match_covariance, "per channel": adain}


class BandSubstitute(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyBandSubstitute",
            display_name="Frequency Band Substitute",
            category=CATEGORY,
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
                *guidance_inputs(end_percent=0.56),  # the paper guides 28 of its 50 steps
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
        guidance, kept = Guidance(**settings), dct_band(band, above, up_to)
        if not guidance.strength:
            return io.NodeOutput(model)
        check_model(trajectory, model)

        def edit(x: Tensor, sigma: float) -> Tensor:
            return substitute(x, trajectory.at(sigma).to(x.device), kept)

        def plan(run: Run) -> Edit:
            check_run(trajectory, run)
            if not kept.mask(*run.shape[-2:]).any():
                raise ValueError(
                    "above and up_to enclose no frequency of a latent this small. "
                    "Widen the band, or use a larger picture."
                )
            return guidance.confine(edit, run)

        return io.NodeOutput(edit_latents(model, plan))


class LowFreqAdaINSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="LowFreqAdaINSampler",
            display_name="Low-Frequency AdaIN Sampler",
            category=CATEGORY,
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
                *guidance_inputs(end_percent=1.0),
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
        guidance, band = Guidance(**settings), Band("fft", LATENT_SIDE, up_to=radius)
        if not guidance.strength:
            return io.NodeOutput(sampler)
        if not adain and band_end_percent <= guidance.start_percent:
            raise ValueError(
                "adain is 0 and band_end_percent is not past start_percent, so nothing is guided. "
                "Raise one of them, or set strength to 0."
            )
        if not adain:  # only the band acts, so a run must reach into the band's window
            guidance = replace(guidance, end_percent=min(guidance.end_percent, band_end_percent))

        def plan(run: Run) -> Edit:
            check_run(trajectory, run)
            band_end = percent_to_sigma(run.model, band_end_percent)

            def edit(x: Tensor, sigma: float) -> Tensor:
                reference = trajectory.at(sigma).to(x.device)
                if sigma > band_end:
                    x = substitute(x, reference, band)
                return x.lerp(STATISTICS[statistics](x, reference), adain)

            return guidance.confine(edit, run)

        return io.NodeOutput(editing(sampler, plan))
