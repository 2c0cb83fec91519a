"""Noise levels of eps, v and flow models, in one form: x = signal * latent + noise * epsilon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

# Schedules pass through float32, and SDE samplers move a flow model's first sigma from 1 to 0.9999.
TOLERANCE = 2e-4


@dataclass(frozen=True)
class NoiseSchedule:
    """What a sigma means to a model. Eps and v models differ only inside the denoiser."""

    flow: bool
    sigma_max: float
    noise_scale: float = 1.0

    def signal(self, sigma: float) -> float:
        return max(1 - sigma, 0.0) if self.flow else 1.0

    def noise(self, sigma: float) -> float:
        return sigma * self.noise_scale

    def noised(self, latent: Tensor, epsilon: Tensor, sigma: float) -> Tensor:
        return self.signal(sigma) * latent + self.noise(sigma) * epsilon

    def epsilon(self, x: Tensor, latent: Tensor, sigma: float) -> Tensor:
        """The inverse of `noised`."""
        return (x - self.signal(sigma) * latent) / self.noise(sigma)

    def ratio(self, sigma: float) -> float:
        """Noise over signal: the sigma of an eps model at this level. Large for pure noise."""
        return self.noise(sigma) / max(self.signal(sigma), 1e-6)

    def sigma(self, ratio: float) -> float:
        """The inverse of `ratio`."""
        return ratio / (self.noise_scale + ratio if self.flow else self.noise_scale)

    def matches(self, other: "NoiseSchedule") -> bool:
        same_kind = (self.flow, self.noise_scale) == (other.flow, other.noise_scale)
        return same_kind and same_level(self.sigma_max, other.sigma_max)

    def __str__(self) -> str:
        return f"{'flow' if self.flow else 'diffusion'} with sigmas up to {self.sigma_max:.4g}"


def same_level(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=TOLERANCE)


def nearest(sigmas: Sequence[float], sigma: float) -> int:
    return min(range(len(sigmas)), key=lambda i: abs(sigmas[i] - sigma))


def step_at(sigmas: Sequence[float], sigma: float) -> int:
    """The step of a falling schedule during which the model is asked about this sigma."""
    return sum(sigma <= end * (1 + TOLERANCE) for end in sigmas[1:])


def steps_within(sigmas: Sequence[float], high: float, low: float) -> list[float]:
    """For each step of a falling schedule, 1 if it overlaps the levels from high to low, else 0.

    Overlap, not containment: a narrow window then still holds a step of a four-step schedule.
    """
    high, low = high * (1 - TOLERANCE), low * (1 + TOLERANCE)
    return [float(start > low and end < high) for start, end in pairwise(sigmas)]


def shares_above(sigmas: Sequence[float], low: float) -> list[float]:
    """For each step of a falling schedule, the share of it that lies above a level."""
    return [min(max((start - low) / (start - end), 0.0), 1.0) for start, end in pairwise(sigmas)]
