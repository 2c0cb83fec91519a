"""What a large source costs: checking, cropping and pasting back."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...host.wired import Job
from ...shapes.model import shapes_model
from ...shapes.tasks import restyle
from ...shapes.vae import thrifty_vae
from ..meter import Works, measure, take_turns
from ..recipes import unread
from ..report import table
from .rig import STEPS, Rig

# isort: split
from frequency_guided_diffusion.frequency.frame import resized
from frequency_guided_diffusion.nodes.pipeline.frame import Canvas
from frequency_guided_diffusion.nodes.pipeline.plan import STRUCTURE
from frequency_guided_diffusion.nodes.pipeline.request import Request

LARGE, HUGE = (3000, 4000), (6124, 8165)


class _ImageOnly(Canvas):
    def latent(self, image: Tensor, samples: Tensor | None = None) -> dict[str, Any]:
        return {}


def canvas(rig: Rig) -> None:
    job, plain = rig.job, rig.plain
    run = plain["encode"] + STEPS * plain["step"] + plain["decode"]
    with torch.inference_mode():
        _time(rig, replace(job, image=resized(job.image, LARGE)), run)
        table(
            "Memory added by a 50-megapixel source",
            ["Mask", "Peak, GB"],
            _memory(resized(job.image, HUGE), rig.size),
            "The growth of the resident size while Translate runs on the shapes UNet, with a VAE "
            "that costs nothing. It includes the result, of 0.6 GB, and not the source.",
        )


def _time(rig: Rig, job: Job, run: float) -> None:
    area, mask = rig.size**2, _painted(job.image)
    masked = Canvas(job.model, job.vae, job.image, mask, area, crop=True)
    thrifty = replace(job, vae=thrifty_vae())
    works: Works = {
        "Scale and paste back, no mask": partial(_frame, thrifty, None, area),
        "Crop and paste back, with a mask": partial(_frame, thrifty, mask, area),
        "With a mask, also: encode the whole picture for LATENT": partial(masked.latent, job.image),
    }
    timings = take_turns(rig.rounds, works)
    table(
        "Framing a 12-megapixel source",
        ["Work", "Seconds", "Of a run"],
        ([name, f"{timings[name]:.3g}", f"{timings[name] / run:.2%}"] for name in works),
        f"A run is {STEPS} plain steps at SD1.5's size and {rig.size}x{rig.size}, with the VAE: "
        f"{run:.3g} s, extrapolated. The node's checks of the picture are included. {timings}",
    )


def _frame(job: Job, mask: Tensor | None, area: int) -> None:
    """All that Translate does to pixels, around a result that differs everywhere."""
    r = Request(**job.translating(), keep=STRUCTURE, strength=0.5, mask=mask)
    framed = _ImageOnly(r.model, r.vae, r.image, r.mask, area, crop=True)
    source = torch.zeros(1, 4, *(side // framed.factor for side in framed.frame.size))
    framed.noise_mask(framed.frame)
    framed.finish(source, source + 1)


def _memory(image: Tensor, size: int) -> Iterator[list[str]]:
    job = replace(restyle(shapes_model(), 1).job, image=image, steps=1)
    for name, mask in (("none", None), ("a ninth of the picture", _painted(image))):
        inputs = {"mask": mask, "max_megapixels": size**2 / 2**20}
        job.translate(**inputs)  # the thrifty VAE encodes a picture only once
        cost = measure(partial(unread(job).translate, **inputs), os.getpid())
        yield [name, f"{cost.added * 2**30 / 1e9:.2f}"]


def _painted(image: Tensor) -> Tensor:
    mask, (height, width) = torch.zeros(image.shape[:3]), image.shape[1:3]
    mask[:, height // 3 : 2 * height // 3, width // 3 : 2 * width // 3] = 1
    return mask
