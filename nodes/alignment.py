"""The node that pulls each prediction towards the source's edges."""

from dataclasses import replace
from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..frequency.alignment import edge_mask, grey
from ..frequency.bands import EDGE_RADIUS
from ..frequency.masks import vae_crop
from .guidance.alignment import AlignmentGuide
from .guidance.extent import Extent
from .guidance.reader import encoded
from .host.model import Model, is_unet
from .host.patches import reserve_memory
from .host.vae import (
    VAE,
    check_differentiable,
    exact_decoder,
    exact_decoder_bytes,
    linear_decoder,
    shrink_factor,
)
from .inputs.pictures import check_picture, check_vae, flat_picture, in_colour, is_flat
from .inputs.widgets import advanced, extent_inputs, schema, threshold_input

LINEAR, EXACT = "linear", "exact"
MAGNITUDE, POSITIVE = "magnitude", "positive"


class AlignmentGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FGD",
            node_id="HFAlignmentGuidance",
            display_name="HF Alignment Guidance",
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
                *extent_inputs(end_percent=1.0),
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
        extent = Extent.of_widgets(**settings)
        if not extent.strength or not scale:
            return io.NodeOutput(model)
        check_vae(vae, model)
        check_picture(image, shrink_factor(vae))
        image = vae_crop(in_colour(image), shrink_factor(vae))[..., :3].cpu()
        if all(map(is_flat, image)):
            raise flat_picture()
        mask = edge_mask(grey(image), radius, signed=edges == POSITIVE)
        if not mask.any():
            raise ValueError("image has no edges as fine as radius. Lower radius.")
        if decoder == EXACT:
            check_differentiable(vae)
            model = reserve_memory(model, partial(exact_decoder_bytes, vae))
        make_decoder = partial(exact_decoder, vae) if decoder == EXACT else linear_decoder(vae).to
        source = encoded(model, vae, image)
        extent = replace(extent, spares_last=not is_unet(model))
        return io.NodeOutput(AlignmentGuide(source, mask, make_decoder, extent, scale).patch(model))
