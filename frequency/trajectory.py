"""The source's latent as a function of the noise level."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from operator import neg

from torch import Tensor

from .schedule import NoiseSchedule

Features = tuple[Mapping[int, Tensor], ...]
"""For each of some noise levels, each block's maps as (passes, batch, channels, ..., h, w).

There is one pass, or one for each side of CFG.
"""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """An inversion's result: float32 CPU tensors in the model's latent space, never mutated.

    Attributes:
        latent_format: The name of that latent space.
        schedule: What the sigmas mean.
        source: The clean latent, (batch, channels, ..., height, width).
        sigmas: Positive, falling noise levels.
        noises: For each level, the epsilon that takes the source there.
        denoised: For each level, the model's prediction of the source. Only a DDPM inversion has
            these; they make it replayable, and mark its noises as independent draws.
        references: How many reference latents those predictions were made with, if that is known.
    """

    latent_format: str
    schedule: NoiseSchedule
    source: Tensor
    sigmas: tuple[float, ...]
    noises: Tensor
    denoised: Tensor | None = None
    references: int | None = None

    @property
    def replayable(self) -> bool:
        """Whether it is a DDPM inversion."""
        return self.denoised is not None

    def at(self, sigma: float) -> Tensor:
        """The source at any noise level, stored or not."""
        return self.schedule.noised(self.source, self.noise_at(sigma), sigma)

    def noise_at(self, sigma: float) -> Tensor:
        """Linear between the stored levels and constant beyond them."""
        below = bisect_left(self.sigmas, -sigma, key=neg)
        if below in (0, len(self.sigmas)):
            return self.noises[max(below - 1, 0)]
        weight = (sigma - self.sigmas[below]) / (self.sigmas[below - 1] - self.sigmas[below])
        noise = self.noises[below].lerp(self.noises[below - 1], weight)
        # A blend of independent draws has less than unit variance, which AdaIN would copy.
        return noise / math.hypot(weight, 1 - weight) if self.replayable else noise

    def _comfy_cache_tensors(self) -> tuple[Tensor | None, ...]:
        """Lets ComfyUI's cache weigh the trajectory when memory runs short."""
        return self.source, self.noises, self.denoised


@dataclass(frozen=True, eq=False)
class Reference:
    """All that one reading of a source yields. Like a trajectory, it rests on the CPU.

    Attributes:
        trajectory: Its predictions are those that the network makes under the injection.
        levels: The sigmas at which features were captured.
        features: For each of those levels, a map for each block.
    """

    trajectory: Trajectory
    levels: tuple[float, ...] = ()
    features: Features = ()

    @property
    def predictions(self) -> Tensor:
        """Those of a DDPM inversion."""
        assert self.trajectory.denoised is not None
        return self.trajectory.denoised
