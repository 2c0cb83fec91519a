"""The node that pulls each prediction towards the source's edges."""

from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..frequency.alignment import align, edge_mask, grey, step_share
from ..frequency.bands import EDGE_RADIUS
from .guidance import Guidance, check_canvas, guidance_inputs
from .host.model import Model, noise_schedule, to_model_space, to_vae_space
from .host.patches import edit_predictions, reserve_memory
from .host.samplers import Edit, Run
from .host.vae import (
    VAE,
    check_differentiable,
    exact_decoder,
    exact_decoder_bytes,
    linear_decoder,
    shrink_factor,
)
from .inputs.pictures import check_picture, vae_crop
from .inputs.widgets import CATEGORY, advanced, threshold_input

LINEAR, EXACT = "linear", "exact"
MAGNITUDE, POSITIVE = "magnitude", "positive"


class AlignmentGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="HFAlignmentGuidance",
            display_name="HF Alignment Guidance",
            category=CATEGORY,
            description="FGD structure: pulls the picture towards the source along its edges.",
            inputs=[
                io.Model.Input("model", tooltip="The model to guide."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("image", tooltip="The source picture, at the size being sampled."),
                io.Float.Input(
                    "scale",
                    default=0.4,
                    min=0.0,
                    max=2.0,
                    step=0.05,
                    tooltip="How hard edges pull. High values let the source's brightness show.",
                ),
                threshold_input(
                    "radius",
                    EDGE_RADIUS,
                    256.0,
                    "Frequencies above this are edges, on a 512x512 picture. Try 10 to 25.",
                ),
                advanced(
                    io.Combo.Input(
                        "decoder",
                        options=[LINEAR, EXACT],
                        default=LINEAR,
                        tooltip="'exact' is the paper's: the real VAE, at many times the cost. "
                        "Above 512x512 it works in tiles.",
                    )
                ),
                advanced(
                    io.Combo.Input(
                        "edges",
                        options=[MAGNITUDE, POSITIVE],
                        default=MAGNITUDE,
                        tooltip="'positive', the paper's printed rule, selects half a picture.",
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
        vae: VAE,
        image: Tensor,
        scale: float,
        radius: float,
        decoder: str,
        edges: str,
        **settings: Any,
    ) -> io.NodeOutput:
        guidance = Guidance(**settings)
        if not guidance.strength or not scale:
            return io.NodeOutput(model)
        factor = shrink_factor(vae)
        check_picture(image, factor)
        target = grey(vae_crop(image, factor)).cpu()
        mask = edge_mask(target, radius, signed=edges == POSITIVE)
        if not mask.any():
            raise ValueError(
                "image has no edges to align with. Use a picture with some detail, or guidance "
                "that keeps something other than its structure."
            )
        if decoder == EXACT:
            check_differentiable(vae)
            model = reserve_memory(model, partial(exact_decoder_bytes, vae))
        make_decoder = partial(exact_decoder, vae) if decoder == EXACT else linear_decoder(vae).to

        def plan(run: Run) -> Edit:
            one_frame = [1] * (len(run.shape) - 4)
            size = [side // factor for side in target.shape[1:]]
            check_canvas("image", [len(target), vae.latent_channels, *one_frame, *size], run)
            reference = make_decoder(run.device), target.to(run.device), mask.to(run.device)
            schedule = noise_schedule(run.model)

            def edit(denoised: Tensor, sigma: float) -> Tensor:
                latent = to_vae_space(run.model, denoised).flatten(1, -3)
                aligned = align(latent, *reference, step_share(scale, schedule.ratio(sigma)))
                return to_model_space(run.model, aligned.reshape(denoised.shape))

            return guidance.confine(edit, run)

        return io.NodeOutput(edit_predictions(model, plan))
