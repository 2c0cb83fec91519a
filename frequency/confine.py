"""Telling a local edit from one of the whole picture, and finding the part that it changed.

Pictures are (1, 3, h, w) at half the edit's size. In doubt, the edit wins.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .detail import FINE, Bands
from .device import upload
from .filters import blurred, power, ramp

FLOOR = 0.004  # the least difference that a VAE leaves in a flat place
TEXTURE = 0.15, 0.6  # what it adds to the low and the fine band, as shares of the fine band
STRONG, FAINT = 5.0, 2.0  # differences, in multiples of that noise
QUIET = 0.2  # the share of the picture that shows how noisy the editor is
NOISIEST = 0.02  # an edit that differs more than this even there is of the whole picture
MARGIN = 1.0  # the blur of the changed part's outline
HOLE = 0.5  # enclosed places up to this share of the changed area belong to it


def difference(source: Bands, edit: Bands, seen: Tensor) -> tuple[Tensor, float]:
    """How far the edit differs at each place, in multiples of the noise; and that noise."""
    low, fine = power(edit.low - source.low).sqrt(), _size(edit.fine - source.fine)
    texture = _size(source.fine)
    samples = low[seen > 0.5].cpu().numpy()
    noise = max(1.5 * float(np.quantile(samples, QUIET)) if samples.size else 0.0, FLOOR)
    ratios = low / (noise + TEXTURE[0] * texture), fine / (FLOOR + TEXTURE[1] * texture)
    return torch.maximum(*ratios) * seen, noise


def changed_part(difference: Tensor) -> Tensor | None:
    """The strong differences, grown through their faint fringes. None if there are none."""
    values = difference[0, 0].cpu().numpy()
    labels, _ = ndimage.label(values > FAINT, np.ones((3, 3)))
    part = np.isin(labels, np.unique(labels[values > STRONG]))
    if not part.any():
        return None
    gaps, _ = ndimage.label(~part)
    small = np.bincount(gaps.ravel()) < HOLE * part.sum()
    small[np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]])] = False
    mask = upload(torch.from_numpy(part | small[gaps]), difference.device)[None, None].float()
    return ramp(blurred(mask, MARGIN), 0.02, 0.25)


def _size(band: Tensor) -> Tensor:
    return blurred(power(band), FINE).sqrt()
