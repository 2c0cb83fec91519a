"""Finished pictures, as (batch, height, width, 3), against their exact answers."""

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor


def psnr(results: Tensor, answers: Tensor) -> Tensor:
    """In decibels, and 60 at most, which is past what 8 bits can show."""
    return -10 * (results - answers).square().mean((1, 2, 3)).clamp(min=1e-6).log10()


def fine_detail(results: Tensor, answers: Tensor) -> Tensor:
    """Their correlation, once a blur of deviation 1.5 pixels is subtracted from each."""
    ours, theirs = (
        (p - torch.from_numpy(ndimage.gaussian_filter(p.numpy(), (0, 1.5, 1.5, 0)))).flatten(1)
        for p in (results, answers)
    )
    return F.cosine_similarity(ours, theirs)


def identical(results: Tensor, sources: Tensor, where: Tensor) -> Tensor:
    """The share of those pixels that are the source's, bit for bit."""
    return ((results == sources).all(3) & where).sum((1, 2)) / where.sum((1, 2))


def plain_match(pictures: Tensor, looks: Tensor) -> Tensor:
    """Each channel takes the look's mean and deviation."""
    (deviation, mean), (wanted_deviation, wanted_mean) = (
        torch.std_mean(p, (1, 2), keepdim=True) for p in (pictures, looks)
    )
    return ((pictures - mean) / deviation * wanted_deviation + wanted_mean).clamp(0, 1)


def mismatch(results: Tensor, looks: Tensor) -> Tensor:
    """The mean absolute difference between their channels' means and deviations."""
    ours, theirs = (torch.cat(torch.std_mean(p, (1, 2)), 1) for p in (results, looks))
    return (ours - theirs).abs().mean(1)
