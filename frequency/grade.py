"""A look as a colour grade, and which pictures need more than that."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .cast import Cast
from .colour import transport
from .frame import fitted, resized

ROUNDS = 4
FAINT = 5e-4  # a variance of colour below this is noise, and is not amplified
MOST_GAIN = 1.03  # over a plain match; more would crush what has been clipped
GLANCE = 128**2  # pixels at which a picture is judged to be a graphic
APART = 0.1  # the distance from the ground's colour at which the figure begins
LEAST_GROUND = 0.25  # the share of a graphic that is its ground
MOST_SPREAD = 0.004  # the deviation of its colours from the plane of ground, paint and white
MOST_SPECKS = 0.003  # the share of its figure that is lighter or darker than all around it


def fit_grade(own: Tensor, wanted: Tensor, strength: float) -> Cast:
    """From some colours to the mean and covariance of others. Both are (3, pixels), on the CPU.

    Clipping would spoil the match, so each round measures it after clipping, and corrects it.
    """
    covariances = torch.stack([own.cov(correction=0), wanted.cov(correction=0)])
    covariances[0] += FAINT * torch.eye(3)
    matrix, centre = transport(covariances), own.mean(1)
    deviation, mean = torch.std_mean(wanted, 1, correction=0)
    varied = matrix @ (own - centre[:, None])
    plain = deviation / varied.std(1, correction=0).clamp(min=FAINT**0.5)
    gain, offset = plain, mean
    for _ in range(ROUNDS):
        got = (gain[:, None] * varied + offset[:, None]).clamp(0, 1)
        gain = torch.minimum(
            gain * deviation / (got.std(1, correction=0) + 1e-6), MOST_GAIN * plain
        )
        offset = offset + mean - got.mean(1)
    matrix = gain[:, None] * matrix
    return Cast(torch.eye(3).lerp(matrix, strength), strength * (offset - matrix @ centre))


def is_graphic(picture: Tensor) -> bool:
    """Whether (height, width, 3) shows a figure in one smooth paint on a plain ground.

    Such a figure may trade light for dark with its ground. A photograph would become a negative.
    """
    small = resized(picture[None], fitted(picture.shape[:2], GLANCE, 1))[0]
    figure = (small - small.flatten(0, 1).median(0).values).norm(dim=2) > APART
    if figure.sum() < 4 or figure.float().mean() > 1 - LEAST_GROUND or min(figure.shape) < 3:
        return False
    spread = torch.linalg.eigvalsh(small[figure].T.cov())[0].clamp(min=0).sqrt()
    patches = F.unfold(small.mean(2)[None, None], 3, padding=1)[0]
    centre, around = patches[4], patches[[0, 1, 2, 3, 5, 6, 7, 8]]
    specks = (centre > around.amax(0) + 1 / 255) | (centre < around.amin(0) - 1 / 255)
    inside = F.avg_pool2d(figure[None].float(), 7, 1, 3).flatten() == 1
    return bool(spread < MOST_SPREAD and (specks & inside).sum() <= MOST_SPECKS * figure.sum())
