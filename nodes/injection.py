"""The node that puts the high frequencies of the source's UNet features into sampling."""

import re
from functools import partial
from typing import Any

import torch.nn.functional as F
from comfy_api.latest import io
from torch import Tensor

from ..frequency.bands import FEATURE_SIDE, INJECTION_RADIUS, Band, substitute
from ..frequency.schedule import nearest
from ..frequency.trajectory import Trajectory
from .guidance import Guidance, check_model, check_run, guidance_inputs
from .host.evaluation import Conditioning, capture_features
from .host.model import Model, scheduled_sigmas
from .host.patches import edit_features
from .host.samplers import Edit, Run
from .host.unet import check_hookable, decoder_blocks, default_blocks
from .inputs.widgets import CATEGORY, STEPS, advanced, threshold_input, trajectory_input

AUTO = "auto"


class ConvInjectionPatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="HFConvInjectionPatch",
            display_name="HF Conv Injection Patch",
            category=CATEGORY,
            description="FGD structure: keeps the source's layout through the UNet's features.",
            inputs=[
                io.Model.Input("model", tooltip="A UNet model: SD1.5, SD2 or SDXL."),
                trajectory_input(),
                io.Conditioning.Input(
                    "conditioning", tooltip="Describes the source. It may be empty."
                ),
                threshold_input(
                    "radius",
                    INJECTION_RADIUS,
                    11.0,
                    "Frequencies above this are injected, on a 16x16 feature map. Higher is freer.",
                ),
                advanced(
                    io.String.Input(
                        "blocks",
                        default=AUTO,
                        tooltip="Decoder blocks, counted from 0, such as '4, 7'. "
                        "'auto' is 3, 4 on SD1.5 and SD2, and 0, 1 on SDXL.",
                    )
                ),
                *guidance_inputs(end_percent=1.0),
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
        guidance, band = Guidance(**settings), Band("fft", FEATURE_SIDE, above=radius)
        if not guidance.strength:
            return io.NodeOutput(model)
        check_hookable(model)
        check_model(trajectory, model)
        chosen, sigmas = _parse_blocks(blocks, model), _capture_levels(model, trajectory, guidance)
        features = capture_features(model, conditioning, trajectory, sigmas, chosen)
        if not any(band.mask(*f.shape[-2:]).any() for f in features[0].values()):
            raise ValueError("radius is above every frequency of these features. Lower it.")

        def inject(block: int, h: Tensor, sigma: float) -> Tensor:
            reference = features[nearest(sigmas, sigma)][block].to(h.device, non_blocking=True)
            if reference.shape[-2:] != h.shape[-2:]:  # a later patch shrinks the maps
                reference = F.interpolate(reference.float(), h.shape[-2:], mode="bilinear")
            return substitute(h, reference, band)

        def plan(run: Run) -> dict[int, Edit]:
            check_run(trajectory, run)
            return {block: guidance.confine(partial(inject, block), run) for block in chosen}

        return io.NodeOutput(edit_features(model, plan))


def _parse_blocks(text: str, model: Model) -> list[int]:
    if text.strip().lower() in (AUTO, ""):
        return default_blocks(model)
    count, words = decoder_blocks(model), set(re.findall(r"[^\s,;]+", text))
    if not words or not words <= {str(block) for block in range(count)}:
        raise ValueError(
            f"blocks is '{text[:40]}'. Write 'auto', or numbers from 0 to {count - 1} with commas."
        )
    return sorted(map(int, words))


def _capture_levels(model: Model, trajectory: Trajectory, guidance: Guidance) -> list[float]:
    """A replay's own levels. A DDIM trajectory holds at any, so it gets KSampler's default."""
    if trajectory.denoised is None:
        sigmas = scheduled_sigmas(model, "simple", STEPS)
    else:
        sigmas = [*trajectory.sigmas, 0.0]
    if not (steps := guidance.steps(model, sigmas)):
        raise ValueError(guidance.missed(sigmas))
    return [sigma for sigma, _ in steps]
