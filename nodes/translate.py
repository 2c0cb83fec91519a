"""The whole job in one node."""

from itertools import accumulate
from typing import Any

from comfy_api.latest import io

from ..frequency.limits import MAX_STEPS
from .host.graph import Progress
from .inputs.pictures import blank_mask
from .inputs.widgets import (
    STEPS,
    advanced,
    cfg_input,
    check_widgets,
    fraction_input,
    schema,
    seed_input,
)
from .pipeline.plan import KEEPS, STRUCTURE
from .pipeline.request import Request
from .pipeline.translation import Translation


class Translate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            "FGD",
            "img2img",
            "style transfer",
            "restyle",
            "inpaint",
            node_id="FrequencyTranslate",
            display_name="Frequency Translate",
            description="Redraws a picture from a prompt, keeping its look, layout or outlines.",
            inputs=[
                io.Model.Input("model", tooltip="Any text-to-image model, with its LoRAs."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("image", tooltip="The source picture."),
                io.Conditioning.Input("positive", tooltip="Describes the picture that you want."),
                io.Conditioning.Input("negative", tooltip="What to avoid. It may be empty."),
                io.Combo.Input(
                    "keep",
                    options=list(KEEPS),
                    default=STRUCTURE,
                    tooltip="structure: the same shapes in a new style. style: a new subject in "
                    "the same look. appearance: colours and layout. layout: the arrangement. "
                    "contours: the outlines, loosely.",
                ),
                fraction_input("strength", 0.5, "From free (0) to faithful to the source (1)."),
                seed_input(),
                io.Int.Input(
                    "steps", default=STEPS, min=1, max=MAX_STEPS, tooltip="Sampling steps."
                ),
                cfg_input(
                    7.5, "How closely to follow the prompt. Use 1 for Flux and turbo models."
                ),
                io.Float.Input(
                    "max_megapixels",
                    default=0.0,
                    min=0.0,
                    max=16.0,
                    step=0.01,
                    tooltip="The area to work at. 0 is automatic: the model's own, scaling up or "
                    "down. Any other value only scales a larger picture down.",
                ),
                io.Conditioning.Input(
                    "source",
                    optional=True,
                    tooltip="Describes the source picture; it may be empty. Without it negative "
                    "stands in, and the source is read again whenever negative changes.",
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="Only the white area changes. The model works on a crop around it.",
                ),
                io.Sigmas.Input(
                    "sigmas",
                    optional=True,
                    tooltip="A schedule in place of steps: a turbo model's own, or one with a low "
                    "denoise for a light pass.",
                ),
                io.Image.Input(
                    "look",
                    optional=True,
                    tooltip="A second picture, whose colours and grain the result takes. "
                    "For structure, layout and contours.",
                ),
                advanced(
                    io.Float.Input(
                        "look_strength",
                        optional=True,
                        default=1.0,
                        min=0.0,
                        max=1.0,
                        step=0.01,
                        tooltip="How closely the result follows look.",
                    )
                ),
                advanced(
                    io.Boolean.Input(
                        "same_noise",
                        optional=True,
                        default=False,
                        tooltip="Gives every picture of a batch the same noise, so that the frames "
                        "of a clip flicker less.",
                    )
                ),
            ],
            outputs=[
                io.Latent.Output(
                    tooltip="The whole result at the working size.", is_output_list=True
                ),
                io.Image.Output(
                    tooltip="The finished picture, at the size of the source.", is_output_list=True
                ),
            ],
            is_input_list=True,
        )

    @classmethod
    def execute(cls, **lists: list[Any]) -> io.NodeOutput:
        """Lists come whole, so that all is checked before any work and one bar covers it."""
        jobs = [Translation(Request(**inputs)) for inputs in _items(cls, lists)]
        if all(job.is_idle for job in jobs):
            raise blank_mask("mask")
        *starts, total = accumulate((job.steps for job in jobs), initial=0)
        results = [
            job.run(Progress(job.request.model, total, start))
            for job, start in zip(jobs, starts, strict=True)
        ]
        return io.NodeOutput(*map(list, zip(*results, strict=True)))


def _items(node: type[io.ComfyNode], lists: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """As the host pairs lists: a shorter one repeats its last item."""
    for name, values in lists.items():
        if not values:
            raise ValueError(f"{name} is an empty list. Give it at least one item.")
    items = [
        {name: values[min(i, len(values) - 1)] for name, values in lists.items()}
        for i in range(max(map(len, lists.values())))
    ]
    for item in items:
        check_widgets(node, item)
    return items
