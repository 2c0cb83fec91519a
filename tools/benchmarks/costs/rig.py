"""What the speed benchmark's parts share: its settings, an SD1.5 and the cost of plain sampling."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from ...host.inprocess import call
from ...host.wired import Job
from ...paths import CACHE
from ...shapes.checkpoint import write_checkpoint
from ...shapes.model import SD15_UNET, randomised
from ...shapes.networks import build
from ..loading import load_checkpoint
from ..measures import decode, photographs
from ..meter import Timings, take_turns

# isort: split
import comfy.model_management
import comfy.supported_models

STEPS = 20  # of the runs that are reported


@dataclass(frozen=True)
class Rig:
    """`steps` are timed, on pictures whose side is `size`."""

    size: int
    steps: int
    rounds: int

    @cached_property
    def job(self) -> Job:
        model, clip, vae = load_checkpoint(random_checkpoint())
        for module in (model.model, vae.first_stage_model):
            module.requires_grad_(False)
        comfy.model_management.load_models_gpu([model, vae.patcher], force_full_load=True)
        image = photographs(self.size)[:1]
        positive, empty = (call("CLIPTextEncode", clip=clip, text=t) for t in ("a red star", ""))
        latent = {"samples": call("VAEEncode", vae=vae, pixels=image)["samples"].clone()}
        return Job(model, vae, image, latent, positive, empty, steps=self.steps)

    @cached_property
    def plain(self) -> Timings:
        """A KSampler "step" with CFG, and the VAE's "encode" and "decode"."""
        job = self.job
        timings = take_turns(
            self.rounds,
            {
                "step": job.ksampler,
                "encode": lambda: call("VAEEncode", vae=job.vae, pixels=job.image),
                "decode": lambda: decode(job, job.latent),
            },
        )
        step = replace(timings.best["step"], seconds=timings["step"] / self.steps)
        return replace(timings, best=timings.best | {"step": step})


def random_checkpoint() -> Path:
    """SD1.5's UNet at full size with random weights, and the real VAE."""
    path = CACHE / "benchmark" / "random-sd15.safetensors"
    if not path.exists():
        unet = build(comfy.supported_models.SD15, SD15_UNET, torch.float16).model.diffusion_model
        write_checkpoint(path, randomised(unet).state_dict())
    return path
