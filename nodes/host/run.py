"""One sampling run, as guides see it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .model import Model

KEY = "frequency_guided_diffusion"

Options = dict[str, Any]
"""A run's own copy of the model's options, which its sampler and its wrappers all see."""


@dataclass(frozen=True, eq=False)
class Run:
    """A run just before its first step.

    `resumed` means that no noise was added, as in the second of two KSamplerAdvanced stages.
    """

    model: Model
    sigmas: list[float]
    shape: torch.Size
    device: torch.device
    resumed: bool
    noise_mask: Tensor | None
    options: Options

    @classmethod
    def of(
        cls, guider: Any, x: Tensor, noise: Tensor | None, sigmas: Tensor, extra_args: Any
    ) -> "Run":
        resumed = noise is not None and not noise.any()
        masked = extra_args["denoise_mask"], extra_args["model_options"]
        return cls(guider.model_patcher, sigmas.tolist(), x.shape, x.device, resumed, *masked)

    @classmethod
    def in_sampler(cls, model: Any, x: Tensor, sigmas: Tensor, extra_args: Any) -> "Run":
        """From a sampler function's arguments. A sampler that wraps it may hide the noise."""
        return cls.of(model.inner_model, x, getattr(model, "noise", None), sigmas, extra_args)

    def open_cells(self) -> Tensor:
        """How far the noise mask lets each latent pixel change, as (batch or 1, h, w)."""
        if self.noise_mask is None:
            return torch.ones(1, *self.shape[-2:], device=self.device)
        return self.noise_mask.flatten(1, -3).amax(1).float()

    def moment(self, sigma: Tensor) -> "Moment":
        """What is known of the evaluation under way. Reading sigma has to wait for the device."""
        return self.options.get(KEY) or Moment(float(sigma.flatten()[0]))

    @contextmanager
    def at(self, moment: "Moment") -> Iterator["Moment"]:
        """Tell the edits within, which then see this sigma even if a neighbour bends it."""
        outer, self.options[KEY] = self.options.get(KEY), moment
        try:
            yield moment
        finally:
            self.options[KEY] = outer


@dataclass(frozen=True, eq=False)
class Moment:
    """Under a replay, the picture being made is the model's prediction plus `correction`."""

    sigma: float
    correction: Tensor | float = 0.0


Edit = Callable[..., Tensor]
"""A tensor and its sigma, to what replaces it. An edit of features is told more."""

Prepare = Callable[[Run], Edit]
"""Checks a run and prepares its edit. Whatever the edit holds on the device dies with the run."""
