"""What every guidance node shares: how strongly, when and where it acts, and on which runs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from comfy_api.latest import io
from torch import Tensor

from ..frequency.schedule import TOLERANCE, steps_within
from ..frequency.trajectory import Trajectory
from .host.model import Model, latent_format, noise_schedule, percent_to_sigma
from .host.samplers import Edit, Run
from .inputs.pictures import check_batch, clean_mask, latent_mask, resize_mask
from .inputs.widgets import advanced, fraction_input

logger = logging.getLogger(__name__)


def guidance_inputs(end_percent: float) -> list[io.Input]:
    clock = "0 is pure noise and 1 the finished picture, whatever the sampler's denoise."
    return [
        fraction_input("strength", 1.0, "How much of the change each step takes. 0 is off."),
        advanced(fraction_input("start_percent", 0.0, f"When guidance begins: {clock}")),
        fraction_input("end_percent", end_percent, f"When guidance ends: {clock}"),
        io.Mask.Input(
            "mask",
            optional=True,
            tooltip="Guides only where the mask is white; grey guides partly. "
            "A mask with nothing painted counts as no mask.",
        ),
    ]


@dataclass(frozen=True, eq=False)
class Guidance:
    strength: float
    start_percent: float
    end_percent: float
    mask: Tensor | None = None

    def __post_init__(self) -> None:
        if self.strength and self.start_percent >= self.end_percent:
            raise ValueError(
                f"start_percent ({self.start_percent}) must be below end_percent "
                f"({self.end_percent}). To switch the node off, set strength to 0."
            )

    def steps(self, model: Model, sigmas: Sequence[float]) -> list[tuple[float, float]]:
        """The steps of a schedule that fall in the window."""
        high = percent_to_sigma(model, self.start_percent) if self.start_percent else math.inf
        return steps_within(sigmas, high, percent_to_sigma(model, self.end_percent))

    def confine(self, edit: Edit, run: Run) -> Edit:
        """The edit, limited to the window and the mask and scaled by the strength."""
        steps = self.steps(run.model, run.sigmas)
        if not steps:
            self._check_other_stage(run)
            return lambda x, sigma: x
        high = math.inf if steps[0][0] == run.sigmas[0] else steps[0][0] * (1 + TOLERANCE)
        low = steps[-1][1] * (1 + TOLERANCE)
        mask = clean_mask(self.mask)
        if mask is not None:
            check_batch("mask", len(mask), run.shape[0])
            mask = latent_mask(mask, run.shape[-2:])

        @cache
        def weight(size: torch.Size, device: torch.device) -> Tensor:
            region = torch.ones(1, 1, 1) if mask is None else resize_mask(mask, size)
            region = region.view(len(region), *[1] * (len(run.shape) - 3), *region.shape[1:])
            return self.strength * region.to(device)

        def confined(x: Tensor, sigma: float) -> Tensor:
            if not low < sigma <= high:
                return x
            edited = edit(x.float(), sigma)
            return x.float().lerp(edited, weight(x.shape[-2:], x.device)).to(x.dtype)

        return confined

    def missed(self, sigmas: Sequence[float]) -> str:
        return (
            f"start_percent to end_percent ({self.start_percent} to {self.end_percent}) covers no "
            f"step between sigmas {sigmas[0]:.3g} and {sigmas[-1]:.3g}, so the guidance does "
            "nothing here. Raise end_percent or denoise."
        )

    def _check_other_stage(self, run: Run) -> None:
        """One stage of a split schedule may miss the window; a whole run may not."""
        if not run.resumed and run.sigmas[-1] == 0:
            raise ValueError(self.missed(run.sigmas))
        logger.warning("%s This is expected if another stage covers it.", self.missed(run.sigmas))


def check_model(trajectory: Trajectory, model: Model) -> None:
    remedy = "Invert the picture again with this model."
    if trajectory.latent_format != latent_format(model):
        raise ValueError(
            f"trajectory holds {trajectory.latent_format} latents, but the model works on "
            f"{latent_format(model)} latents. {remedy}"
        )
    if not trajectory.schedule.matches(schedule := noise_schedule(model)):
        raise ValueError(
            f"trajectory has another noise schedule ({trajectory.schedule}) than the model "
            f"({schedule}). {remedy}"
        )


def check_run(trajectory: Trajectory, run: Run) -> None:
    check_model(trajectory, run.model)
    check_canvas("trajectory", trajectory.source.shape, run)


def check_canvas(name: str, shape: Sequence[int], run: Run) -> None:
    """Refuse a reference whose latent would have another shape than the one being sampled."""
    if tuple(shape[1:]) != run.shape[1:]:
        theirs, ours = ("x".join(map(str, reversed(s[1:]))) for s in (shape, run.shape))
        raise ValueError(
            f"{name} gives latents of {theirs} but the sampler's are {ours} (width x height x "
            "channels). Sample the encoded source itself, or scale the source to the canvas "
            "before encoding it, with this model's VAE."
        )
    check_batch(name, shape[0], run.shape[0])
