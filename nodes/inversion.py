"""The two inversion nodes."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..frequency.inversion import logarithmic_sigmas
from ..frequency.limits import MAX_STEPS
from ..frequency.trajectory import Trajectory
from .guidance.reader import DDIM_STEPS, Reader, check_size, noised
from .guidance.replay import replay_outputs, replay_values
from .host.capture import model_sites, obstacle
from .host.graph import Progress
from .host.model import SCHEDULERS, Model, noise_schedule, scheduled_sigmas
from .host.prompts import Conditioning, Prompt, at_guidance_1
from .inputs.pictures import picture_latent
from .inputs.sigmas import noise_levels
from .inputs.widgets import (
    STEPS,
    TrajectoryType,
    advanced,
    cfg_input,
    check_widgets,
    fraction_input,
    schema,
    seed_input,
)
from .pipeline.profiles import UNET

SPARE_AREA = 2**20  # latent pixels, over all levels, whose features are kept unasked
SMALLER = "Use fewer steps, or a smaller latent or batch."
SECOND_ORDER, EULER = "second order", "euler"


def _source_inputs() -> list[io.Input]:
    return [
        io.Model.Input("model", tooltip="The model that will also sample, with its LoRAs."),
        io.Latent.Input("latent", tooltip="The source picture, from VAE Encode."),
    ]


class DDIMInversion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            node_id="FrequencyDDIMInversion",
            display_name="DDIM Inversion",
            description="Traces a picture back to the noise that would produce it, for FBSDiff.",
            inputs=[
                *_source_inputs(),
                io.Conditioning.Input("conditioning", tooltip="An empty prompt, as in the paper."),
                io.Int.Input(
                    "steps",
                    default=DDIM_STEPS,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="One pass of the model each. They need not match the sampler's steps.",
                ),
                advanced(
                    io.Combo.Input(
                        "method",
                        options=[SECOND_ORDER, EULER],
                        default=SECOND_ORDER,
                        tooltip="Euler with 1000 steps is the paper's recipe.",
                    )
                ),
            ],
            outputs=[TrajectoryType.Output(display_name="trajectory")],
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        latent: dict[str, Any],
        conditioning: Conditioning,
        steps: int,
        method: str,
    ) -> io.NodeOutput:
        check_widgets(cls, {"steps": steps, "method": method})
        check_size(latent["samples"].shape, steps, SMALLER)
        samples, second_order = picture_latent(latent, model), method == SECOND_ORDER
        if second_order:
            levels = logarithmic_sigmas(noise_schedule(model), steps)
        else:
            levels = noise_levels(scheduled_sigmas(model, "simple", steps), noise_schedule(model))
        reader = Reader(
            model, Prompt.alone(at_guidance_1(model, conditioning)), Progress(model, len(levels))
        )
        return io.NodeOutput(reader.ddim(samples, levels, second_order))


class DDPMInversion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FGD",
            node_id="FrequencyDDPMInversion",
            display_name="DDPM Inversion",
            description="Records the noise that makes the model draw a picture, for FGD. "
            "Its sampler replays that noise under a new prompt.",
            inputs=[
                *_source_inputs(),
                io.Conditioning.Input("positive", tooltip="Describes the source. It may be empty."),
                io.Conditioning.Input("negative", tooltip="The negative prompt; unused at cfg 1."),
                io.Int.Input(
                    "steps",
                    default=STEPS,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="Steps of the inversion, and so of its replay.",
                ),
                advanced(cfg_input(1.0, "Guidance on the source. Any but 1 doubles the cost.")),
                advanced(
                    io.Combo.Input(
                        "scheduler",
                        options=SCHEDULERS,
                        default="simple",
                        tooltip="Spaces the noise levels, as in KSampler.",
                    )
                ),
                fraction_input("denoise", 1.0, "Lower starts from less noise, keeping more.", 0.01),
                seed_input(),
                io.Sigmas.Input(
                    "sigmas", optional=True, tooltip="Replaces steps, scheduler and denoise."
                ),
            ],
            outputs=replay_outputs(),
        )

    @classmethod
    def execute(
        cls,
        model: Model,
        latent: dict[str, Any],
        positive: Conditioning,
        negative: Conditioning,
        steps: int,
        cfg: float,
        scheduler: str,
        denoise: float,
        seed: int,
        sigmas: Tensor | None = None,
    ) -> io.NodeOutput:
        check_widgets(cls, {"steps": steps, "cfg": cfg, "denoise": denoise, "seed": seed})
        asked = (
            scheduled_sigmas(model, scheduler, steps, denoise)
            if sigmas is None
            else sigmas.tolist()
        )
        levels = noise_levels(asked, noise_schedule(model))
        check_size(latent["samples"].shape, 2 * len(levels), SMALLER)
        samples = picture_latent(latent, model)
        path = noised(model, samples, levels, seed, latent.get("batch_index", range(len(samples))))
        blocks = _likely_blocks(model, path) if cfg == 1 else ()
        prompt = Prompt(at_guidance_1(model, positive), at_guidance_1(model, negative), cfg)
        reader = Reader(model, prompt, Progress(model, len(levels)))
        return io.NodeOutput(*replay_values(reader.ddpm(path, blocks).trajectory))


def _likely_blocks(model: Model, path: Trajectory) -> Sequence[int]:
    """The blocks for which HF Conv Injection Patch would repeat these very passes."""
    if obstacle(model, path.source.shape) or path.noises[:, :, 0].numel() > SPARE_AREA:
        return ()
    sites = model_sites(model)
    return () if sites.patch else UNET.blocks(sites)
