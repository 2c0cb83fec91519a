"""The node that puts the high frequencies of the source's features into sampling."""

import re
from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io

from ..frequency.bands import INJECTION_RADIUS, PICTURE_SIDE
from ..frequency.trajectory import Trajectory
from .guidance.extent import Extent
from .guidance.fit import check_model
from .guidance.injection import Injection, InjectionGuide, check_injectable, injected_band
from .guidance.reader import Reader, check_features
from .host.capture import model_sites
from .host.graph import Progress
from .host.model import Model, latent_factor, scheduled_sigmas
from .host.prompts import Conditioning, Prompt, at_guidance_1
from .host.sites import Sites
from .inputs.widgets import (
    STEPS,
    advanced,
    extent_inputs,
    schema,
    threshold_input,
    trajectory_input,
)
from .pipeline.profiles import TRANSFORMER, UNET

AUTO = "auto"
TOKEN_SPAN = 384  # on a transformer, radius counts cycles in this many picture pixels
FEATURE_RATIO = 0.7  # of noise to signal, at which a transformer's features are captured
FEWER = "Use fewer steps or blocks, or fewer or smaller pictures."


class ConvInjectionPatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FGD",
            node_id="HFConvInjectionPatch",
            display_name="HF Conv Injection Patch",
            description="FGD structure: keeps the source's layout through the network's features.",
            inputs=[
                io.Model.Input(
                    "model", tooltip="A UNet such as SDXL, or a transformer such as Flux."
                ),
                trajectory_input(),
                io.Conditioning.Input(
                    "conditioning", tooltip="Describes the source. It may be empty."
                ),
                threshold_input(
                    "radius",
                    INJECTION_RADIUS,
                    11.0,
                    "Frequencies above this are injected. Higher is freer.",
                ),
                advanced(
                    io.String.Input(
                        "blocks",
                        default=AUTO,
                        tooltip="Counted from 0, such as '4, 7' or '13-19': a UNet's decoder "
                        "blocks, or all of a transformer's.",
                    )
                ),
                *extent_inputs(end_percent=1.0),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        trajectory: Trajectory,
        conditioning: Conditioning,
        radius: float,
        blocks: str,
        **settings: Any,
    ) -> io.NodeOutput:
        extent = Extent.of_widgets(**settings)
        if not extent.strength:
            return io.NodeOutput(model)
        check_injectable(model, trajectory.source.shape)
        check_model(trajectory, model)
        sites, sigmas = model_sites(model), _schedule(model, trajectory)
        chosen = _parse_blocks(blocks, sites) or (TRANSFORMER if sites.patch else UNET).blocks(
            sites
        )
        extent = replace(extent, spares_last=bool(sites.patch))
        if not any(extent.weights(model, sigmas)):
            raise ValueError(extent.missed(sigmas))
        span = TOKEN_SPAN if sites.patch else PICTURE_SIDE
        band = injected_band(sites, latent_factor(model), radius, span)
        level = trajectory.schedule.sigma(FEATURE_RATIO)
        injection = Injection(dict.fromkeys(chosen, extent), band, chosen, level)
        passes = len(sigmas) if sites.patch else len(sigmas) - 1
        prompt = Prompt.alone(at_guidance_1(model, conditioning))
        check_features(model, injection, trajectory.source.shape, passes, prompt, FEWER)
        reader = Reader(model, prompt, Progress(model, passes))
        reference = reader.for_injection(trajectory, injection, tuple(sigmas[:-1]))
        if not any(band.mask(*f.shape[-2:]).any() for f in reference.features[0].values()):
            raise ValueError("radius is above every frequency of these features. Lower it.")
        if sites.patch and trajectory.replayable:
            trajectory = _moved(reader, trajectory, reference.trajectory)
        reference = replace(reference, trajectory=trajectory)
        return io.NodeOutput(InjectionGuide(injection, reference).patch(model))


def _parse_blocks(text: str, sites: Sites) -> tuple[int, ...]:
    """The numbers in the text. There are none in "auto"."""
    if text.strip().lower() in (AUTO, ""):
        return ()
    numbers = {str(block): block for block in range(sites.count)}
    words = re.findall(r"[^\s,;]+", re.sub(r" ?- ?", "-", text))
    spans = [[numbers.get(end, -1) for end in word.split("-", 1)] for word in words]
    if not spans or not all(0 <= span[0] <= span[-1] for span in spans):
        raise ValueError(
            f"blocks is '{text[:40]}'. Write 'auto', or numbers from 0 to {sites.count - 1} with "
            "commas, or a range such as 1-3."
        )
    return tuple(sorted({block for span in spans for block in range(span[0], span[-1] + 1)}))


def _schedule(model: Model, trajectory: Trajectory) -> list[float]:
    """A replay's own levels. A DDIM trajectory holds at any, so it gets KSampler's default."""
    if not trajectory.replayable:
        return scheduled_sigmas(model, "simple", STEPS)
    return [*trajectory.sigmas, 0.0]


def _moved(reader: Reader, inversion: Trajectory, reread: Trajectory) -> Trajectory:
    """The inversion, with its predictions moved by what the injection adds to them."""
    recorded, injected = inversion.denoised, reread.denoised
    assert recorded is not None and injected is not None
    # The last level is not injected, so it shows whether the inversion had this very prompt.
    if torch.dist(recorded[-1], injected[-1]) < 1e-3 * recorded[-1].norm():
        return reread
    return replace(inversion, denoised=recorded + injected - reader.ddpm(inversion).predictions)
