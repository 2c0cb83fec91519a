"""The whole job in one node."""

from itertools import accumulate
from typing import Any

from comfy_api.latest import io

from ..frequency.limits import MAX_STEPS
from .host.graph import Progress, is_wordless
from .inputs.lists import numbered, paired
from .inputs.widgets import (
    STEPS,
    advanced,
    alpha_input,
    cfg_input,
    finish_inputs,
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
            "edit",
            node_id="FrequencyTranslate",
            display_name="Frequency Translate",
            description="Redraws a picture from a prompt, keeping its look, layout or outlines.",
            inputs=[
                io.Model.Input("model", tooltip="Any text-to-image or edit model, with its LoRAs."),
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
                    "contours: the outlines, loosely. surroundings: all that the prompt leaves "
                    "alone; for edit models, and to add, remove or replace a masked thing.",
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
                    tooltip="Describes the source picture. Copy it to positive, and change "
                    "only the words that should change. Unconnected, negative stands in.",
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="Only the white area changes. Each island gets its own crop.",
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
                    "Not for style or appearance.",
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
                alpha_input(),
                *finish_inputs(),
            ],
            outputs=[
                io.Latent.Output(
                    tooltip="The whole result at the working size.", is_output_list=True
                ),
                io.Image.Output(
                    tooltip="The finished picture, at the size of the source.", is_output_list=True
                ),
                io.Mask.Output(tooltip="Where the picture changed.", is_output_list=True),
            ],
            hidden=[io.Hidden.dynprompt],
            is_input_list=True,
        )

    @classmethod
    def execute(cls, **lists: list[Any]) -> io.NodeOutput:
        """Lists come whole, so that all is checked before any work and one bar covers it."""
        items, jobs, results = paired(cls, lists), [], []
        empty = is_wordless(cls.hidden and cls.hidden.dynprompt, "source")
        for number, inputs in enumerate(items):
            with numbered(number, len(items)):
                jobs.append(Translation(Request(**inputs, source_is_empty=empty)))
        if all(job.refusal for job in jobs) and jobs[0].refusal:
            with numbered(0, len(jobs)):
                raise jobs[0].refusal
        *starts, total = accumulate((job.steps for job in jobs), initial=0)
        for number, (job, start) in enumerate(zip(jobs, starts, strict=True)):
            with numbered(number, len(jobs)):
                results.append(job.run(Progress(job.request.model, total, start)))
        return io.NodeOutput(*map(list, zip(*results, strict=True)))
