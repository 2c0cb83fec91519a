"""DDIM inversion (FBSDiff), and edit-friendly DDPM inversion (FGD) with its replay."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .schedule import NoiseSchedule, nearest
from .trajectory import Trajectory

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""Noisy latents and one sigma for each of them, to their denoised predictions."""

LAST_RATIO = 160.0  # of noise to signal; beyond it, epsilon has settled


def logarithmic_sigmas(schedule: NoiseSchedule, steps: int) -> tuple[float, ...]:
    """Falling levels, evenly spaced in the log of the noise-to-signal ratio.

    Little happens near the clean picture, so few steps start late; more start nearer to it.
    """
    first = np.clip(1.8 / steps, 0.03, 0.15)
    ratios = np.geomspace(min(schedule.ratio(schedule.sigma_max), LAST_RATIO), first, steps)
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


def draw_noises(source: Tensor, levels: int, seed: int, items: Sequence[int]) -> Tensor:
    """Independent noise for each level. An item's noise depends on the seed and its number only."""
    shape = (levels, *source.shape[1:])
    draws = [np.random.default_rng([seed, i]).standard_normal(shape, np.float32) for i in items]
    return torch.from_numpy(np.stack(draws, axis=1))


def ddpm_invert(denoise: Denoiser, noised: Trajectory, levels_at_once: int) -> Tensor:
    """The model's prediction of the source at each level. No level depends on another."""
    denoised = torch.empty_like(noised.noises)
    for first in range(0, len(noised.sigmas), levels_at_once):
        sigmas = noised.sigmas[first : first + levels_at_once]
        x = torch.cat([noised.at(sigma) for sigma in sigmas])
        predictions = denoise(x, torch.tensor(sigmas).repeat_interleave(len(noised.source)))
        denoised[first : first + len(sigmas)] = predictions.unflatten(0, (len(sigmas), -1))
    return denoised


def replay_step(
    trajectory: Trajectory,
    x: Tensor,
    denoised: Tensor,
    sigma: float,
    sigma_next: float,
    unprotected: Tensor | None = None,
) -> Tensor:
    """FGD Eqs. 3-5 with eta = 1, with the noise that takes the source to its next level.

    The step's mean is linear in x and the prediction. So adding the source's residual equals
    stepping the differences from the source, and those are exactly zero when nothing has changed.
    `unprotected` is the noise mask under which `denoised` was blended with the clean latent.
    """
    assert trajectory.denoised is not None
    schedule = trajectory.schedule
    expected = trajectory.denoised[nearest(trajectory.sigmas, sigma)].to(x.device)
    if unprotected is not None:
        expected = trajectory.source.to(x.device).lerp(expected, unprotected)
    signal, signal_next = schedule.signal(sigma), schedule.signal(sigma_next)
    kept = (sigma_next / sigma) ** 2 * signal / signal_next if signal else 0.0
    return (
        trajectory.at(sigma_next).to(x.device)
        + kept * (x - trajectory.at(sigma).to(x.device))
        + (signal_next - kept * signal) * (denoised - expected)
    )
