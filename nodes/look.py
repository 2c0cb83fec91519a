"""The node that gives sampling the look of a picture."""

from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from .guidance.extent import Extent
from .guidance.look import LookGuide, look_of
from .host.model import Model
from .host.vae import VAE
from .inputs.masks import painted_mask
from .inputs.pictures import check_batch, check_picture, check_vae
from .inputs.widgets import extent_inputs, fraction_input, schema
from .pipeline.profiles import profile_of


class LookGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            "style transfer",
            "style reference",
            "palette",
            node_id="FrequencyLookGuidance",
            display_name="Look Guidance",
            description="Gives any sampling the colours and grain of a picture, not its layout.",
            inputs=[
                io.Model.Input("model", tooltip="The model to guide."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("image", tooltip="The picture whose look to take, of any size."),
                fraction_input("palette", 1.0, "How closely the broad colours follow it."),
                fraction_input("texture", 1.0, "How closely the fine detail follows it."),
                *extent_inputs(end_percent=0.9),
                io.Mask.Input(
                    "image_mask", optional=True, tooltip="The part of image to take the look from."
                ),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        vae: VAE,
        image: Tensor,
        palette: float,
        texture: float,
        image_mask: Tensor | None = None,
        **settings: Any,
    ) -> io.NodeOutput:
        extent = replace(Extent.of_widgets(**settings), spares_last=True)
        if not extent.strength or not (palette or texture):
            return io.NodeOutput(model)
        check_vae(vae, model)
        check_picture(image, 1)
        if (part := painted_mask(image_mask, "image_mask")) is not None:
            check_batch("image_mask", len(part), len(image), "image")
        look, _ = look_of(model, vae, image, part, profile_of(model).side ** 2, torch.tensor(True))
        return io.NodeOutput(LookGuide(look, extent, palette, texture).patch(model))
