"""How strongly, when and where a guide acts."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ...frequency import masks
from ...frequency.device import upload
from ...frequency.schedule import shares_above, step_at, steps_within
from ..host.model import Model, noise_schedule, percent_to_sigma
from ..host.run import Edit, Run
from ..inputs.masks import painted_mask
from ..inputs.pictures import check_batch

logger = logging.getLogger(__name__)

NOT_FOR_CROPS = (
    "If this sampler belongs to a detailer or an upscaler, give it the model from before the "
    "frequency guidance nodes."
)


@dataclass(frozen=True)
class Percents:
    """The steps that overlap a part of the model's whole schedule, as ControlNet counts it."""

    start: float = 0.0
    end: float = 1.0

    def __call__(self, model: Model, sigmas: Sequence[float]) -> list[float]:
        high = percent_to_sigma(model, self.start) if self.start else math.inf
        return steps_within(sigmas, high, percent_to_sigma(model, self.end))

    def __str__(self) -> str:
        return f"start_percent to end_percent ({self.start} to {self.end})"


@dataclass(frozen=True)
class Until:
    """The steps down to a ratio of noise to signal. The one that crosses it counts in part."""

    ratio: float

    def __call__(self, model: Model, sigmas: Sequence[float]) -> list[float]:
        return shares_above(sigmas, noise_schedule(model).sigma(self.ratio))


Window = Percents | Until


@dataclass(frozen=True, eq=False)
class Extent:
    """`spares_last` leaves the step that ends the picture free, to clean up after the guide."""

    strength: float = 1.0
    window: Window = Percents()
    mask: Tensor | None = None
    spares_last: bool = False

    @classmethod
    def of_widgets(
        cls, strength: float, start_percent: float, end_percent: float, mask: Tensor | None = None
    ) -> "Extent":
        if not strength:
            return cls(0.0)
        if start_percent >= end_percent:
            raise ValueError(
                f"start_percent ({start_percent}) must be below end_percent ({end_percent}). "
                "To switch the node off, set strength to 0."
            )
        return cls(strength, Percents(start_percent, end_percent), painted_mask(mask))

    def weights(self, model: Model, sigmas: Sequence[float], resumed: bool = False) -> list[float]:
        """The share of its edit that each step takes. A guide's only step is never spared."""
        weights = [self.strength * share for share in self.window(model, sigmas)]
        if self.spares_last and sigmas[-1] == 0 and (resumed or any(weights[:-1])):
            weights[-1] = 0.0
        return weights

    def region(self, run: Run, size: Sequence[int]) -> Tensor:
        """The mask on a map of that size, as (batch or 1, h, w) on the CPU."""
        if self.mask is None:
            return torch.ones(1, *size)
        check_batch("mask", len(self.mask), run.shape[0])
        return masks.resized(masks.on_latent(self.mask, run.shape[-2:]), size)

    def confine(self, edit: Edit, run: Run, leading: int = 0) -> Edit:
        """The edit of a tensor with `leading` axes before its batch, within this extent."""
        weights = [*self.weights(run.model, run.sigmas, run.resumed), 0.0]
        if len(weights) > 1 and not any(weights):
            self._check_other_stage(run)

        @cache
        def region(shape: torch.Size, device: torch.device) -> Tensor:
            mask = upload(self.region(run, shape[-2:]), device)
            return mask.view(len(mask), *[1] * (len(shape) - leading - 3), *shape[-2:])

        def confined(x: Tensor, sigma: float, *more: Any) -> Tensor:
            if not (weight := weights[step_at(run.sigmas, sigma)]):
                return x
            exact = x.float()
            edited = edit(exact, sigma, *more)
            return exact.lerp(edited, weight * region(x.shape, x.device)).to(x.dtype)

        return confined

    def missed(self, sigmas: Sequence[float]) -> str:
        return (
            f"{self.window} covers no step between sigmas {sigmas[0]:.3g} and {sigmas[-1]:.3g}, so "
            f"the guidance does nothing here. Raise end_percent or denoise. {NOT_FOR_CROPS}"
        )

    def _check_other_stage(self, run: Run) -> None:
        """One stage of a split schedule may miss the window; a whole run may not."""
        if not run.resumed and run.sigmas[-1] == 0:
            raise ValueError(self.missed(run.sigmas))
        logger.warning("%s This is expected if another stage covers it.", self.missed(run.sigmas))
