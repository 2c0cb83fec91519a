"""DDIM inversion (FBSDiff), and edit-friendly DDPM inversion (FGD) with its replay."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .schedule import NoiseSchedule
from .trajectory import Trajectory

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""Noisy latents and one sigma for each of them, to their denoised predictions."""

LAST_RATIO = 160.0  # of noise to signal; beyond it, epsilon has settled


def logarithmic_sigmas(
    schedule: NoiseSchedule, steps: int, top: float = math.inf
) -> tuple[float, ...]:
    """Levels that fall from `top` at most, evenly in the log of the noise-to-signal ratio.

    Little happens near the clean picture, so few steps start late; more start nearer to it.
    """
    last = min(schedule.ratio(min(top, schedule.sigma_max)), LAST_RATIO)
    ratios = np.geomspace(last, min(np.clip(1.8 / steps, 0.03, 0.15), last / 2), steps)
    return tuple(schedule.sigma(ratio) for ratio in ratios.tolist())


def ddim_invert(
    denoise: Denoiser,
    source: Tensor,
    schedule: NoiseSchedule,
    sigmas: Sequence[float],
    second_order: bool,
) -> Tensor:
    """The epsilon of the source at each of the falling sigmas, for one evaluation each.

    First order, this is FBSDiff Eqs. 1-2. Second order, the noise prediction is extended linearly
    in log sigma through the previous step's and integrated exactly. A model cannot be asked about
    sigma 0, so the clean source stands at half the lowest level.
    """
    levels = [sigmas[-1] / 2, *reversed(sigmas)]
    x = schedule.signal(levels[0]) * source
    noises = source.new_empty(len(sigmas), *source.shape)
    previous: tuple[float, Tensor] | None = None
    for step, (sigma, sigma_next) in enumerate(pairwise(levels)):
        denoised = denoise(x, torch.full((len(x),), sigma))
        epsilon = schedule.epsilon(x, denoised, sigma)
        ratio, ratio_next = schedule.ratio(sigma), schedule.ratio(sigma_next)
        if second_order and previous:
            slope = (epsilon - previous[1]) / math.log(ratio / previous[0])
            integral = ratio_next * math.log(ratio_next / ratio) - (ratio_next - ratio)
            denoised = denoised + integral * slope
        previous = ratio, epsilon
        x = schedule.noised(denoised, epsilon, sigma_next)
        noises[-1 - step] = schedule.epsilon(x, source, sigma_next)
    return noises


def draw_noises(
    source: Tensor, levels: int, seed: int, items: Sequence[int], antithetic: bool = False
) -> Tensor:
    """Independent noise for each level. An item's noise depends on the seed and its number only.

    `antithetic` makes every second draw the opposite of the one before, so their errors cancel.
    """
    shape = (levels, *source.shape[1:])
    draws = [np.random.default_rng([seed, i]).standard_normal(shape, np.float32) for i in items]
    noises = np.stack(draws, axis=1)
    if antithetic:
        noises[1::2] = -noises[: levels - 1 : 2]
    return torch.from_numpy(noises)


def ddpm_invert(
    denoise: Denoiser, noised: Trajectory, sigmas: Sequence[float], levels_at_once: int
) -> Tensor:
    """The model's prediction of the source at each of the sigmas. No level depends on another."""
    denoised = noised.source.new_empty(len(sigmas), *noised.source.shape)
    for first in range(0, len(sigmas), levels_at_once):
        levels = sigmas[first : first + levels_at_once]
        x = torch.cat([noised.at(sigma) for sigma in levels])
        predictions = denoise(x, torch.tensor(levels).repeat_interleave(len(noised.source)))
        denoised[first : first + len(levels)] = predictions.unflatten(0, (len(levels), -1))
    return denoised
