"""What large pictures, many islands and long lists cost outside the network and the VAE."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...host.executor import Executor
from ...host.inprocess import call
from ...shapes.model import shapes_transformer
from ...shapes.tasks import restyle
from ..measures import photographs
from ..meter import Works, measure, take_turns
from ..passes import counted
from ..recipes import unread
from ..report import table
from .rig import Rig

# isort: split
from frequency_guided_diffusion.frequency.finish import Canvas, compare
from frequency_guided_diffusion.frequency.frame import Box, resized
from frequency_guided_diffusion.nodes.host.model import compute_device

WORKING = (880, 1184)
SIZES = (1500, 2000), (3000, 4000), (6124, 8165)
ISLANDS, LISTS = 200, (50, 500)


@torch.inference_mode()
def finish(rig: Rig) -> None:
    small = resized(photographs(512)[:1], WORKING)
    night = small**1.3 * torch.tensor([0.3, 0.4, 0.7])

    def rows() -> Iterator[list[str]]:
        for size in SIZES:
            source = resized(small, size).contiguous()
            works: Works = {
                "bicubic": partial(F.interpolate, night.movedim(-1, 1), size, mode="bicubic"),
                "finish": partial(_finish, source, small, night),
                "restore": partial(
                    call, "FrequencyRestore", source=source, edited=night.roll(9, 2)
                ),
            }
            timings = take_turns(rig.rounds + 1, works, os.getpid())
            ratios = (f"{timings[name] / timings['bicubic']:.1f}" for name in ("finish", "restore"))
            memory = (f"{1.074 * timings.best[name].added:.2f}" for name in ("finish", "restore"))
            yield [f"{math.prod(size) / 1e6:.0f}", f"{timings['bicubic']:.2f}", *ratios, *memory]

    table(
        "The finish and Frequency Restore, from an edit of one megapixel that changes every pixel",
        ["Megapixels", "Bicubic, seconds", "Finish", "Restore", "Finish, GB", "Restore, GB"],
        rows(),
        "Times are ratios to one bicubic enlargement. Memory is the growth of the resident size, "
        "with the IMAGE and the MASK.",
    )


@torch.inference_mode()
def masks(rig: Rig) -> None:
    job = restyle(shapes_transformer(), 1).job
    job = replace(job, image=resized(photographs(512)[:1], SIZES[-1]).contiguous(), megapixels=0.0)
    corners = torch.rand(ISLANDS, 2, generator=torch.manual_seed(0)) * (
        torch.tensor(SIZES[-1]) - 60
    )
    paints = {
        "none": None,
        "a ninth of the picture": _painted([Box(2000, 2700, 2041, 2722)]),
        "all of it": _painted([Box(0, 0, *SIZES[-1])]),
        f"{ISLANDS} islands": _painted([Box(y, x, 60, 60) for y, x in corners.int().tolist()]),
    }

    def row(name: str, mask: Tensor | None) -> list[object]:
        _, passes = counted(job, partial(unread(job).translate, mask=mask))  # the VAE caches
        cost = measure(partial(unread(job).translate, mask=mask), os.getpid())
        return [name, passes, f"{cost.seconds:.1f}", f"{1.074 * cost.added:.2f}"]

    table(
        "Frequency Translate on 50 megapixels",
        ["Mask", "Passes", "Seconds", "Memory added, GB"],
        (row(*pair) for pair in paints.items()),
        "On the shapes transformer, with a VAE that costs nothing.",
    )


@torch.inference_mode()
def lists(rig: Rig) -> None:
    job = restyle(shapes_transformer(), 1).job

    def row(count: int) -> list[object]:
        inputs = unread(job).translating() | {"seed": tuple(range(count))}
        cost = measure(partial(Executor().run, "FrequencyTranslate", **inputs), os.getpid())
        return [count, f"{1000 * cost.seconds / count:.0f}", f"{1074 * cost.added / count:.1f}"]

    job.translate()
    note = "Seeds on the shapes transformer, through ComfyUI's executor, with a VAE that is free."
    table("Long lists", ["Items", "Milliseconds each", "MB each"], map(row, LISTS), note)


def _finish(source: Tensor, small: Tensor, edit: Tensor) -> Canvas:
    layers = compare(small[0].to(compute_device()), edit[0].to(compute_device()))
    (canvas := Canvas(source)).lay(layers, 0, Box(0, 0, *source.shape[1:3]), torch.tensor(1.0))
    return canvas


def _painted(boxes: list[Box]) -> Tensor:
    mask = torch.zeros(1, *SIZES[-1])
    for box in boxes:
        box.of(mask).fill_(1)
    return mask
