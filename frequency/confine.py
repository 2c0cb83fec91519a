"""Telling a local edit from one of the whole picture, and finding the part that it changed.

An edit is local if, once a slight and even tint is undone, some part differs far more than the
editor's noise and the rest does not. In doubt, the edit wins. Maps have the low band's size.
"""

from typing import Literal

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .cast import Cast, fit_cast
from .detail import FINE, Bands
from .device import upload
from .filters import blurred, halved, power, ramp

Scope = Literal["auto", "local", "whole"]

FLOOR = 0.002  # the least noise that an editor is taken to leave, as a root mean square
BUSY = 0.04  # texture of this size doubles the noise
QUIET = 0.15  # the quietest share of the picture, which shows how noisy the editor is
NOISIEST = 0.012  # an edit that differs more than this even there is of the whole picture
GRAINIER = 1.6  # and so is one whose fine band is this much stronger nearly everywhere
STRONG, FAINT = 8.0, 5.0  # differences, in multiples of that noise
HOLE = 0.5  # enclosed places up to this share of the changed area belong to it
REPLACED = 0.3, 0.45  # the mean trust of an island that is surely, and surely not, another thing
SURE = 0.02  # the share of the picture that is enough to measure a tint on
SLIGHT, EVEN = 0.07, 0.016  # the most that a tint shifts colours, and that this shift varies
LARGE = 0.3  # a changed part above this share is suspect
GRADED = 0.02  # the error below which one cast explains a whole edit
DIM = 0.3  # a shift above this share of a place's brightness is large, for so dark a place


def confined(
    source: Bands, edit: Bands, seen: Tensor, moved: Tensor, scope: Scope
) -> tuple[Cast | None, Tensor | None]:
    """What undoes an unasked tint, if there is one; and the changed part, if the edit is local.

    `moved` is 0 where the edit is known to mean no change.
    """
    still, inner = (moved == 0).float(), (blurred(seen, FINE) > 0.99).float()
    sure = bool(still.mean() > SURE)
    undo = fit_cast(edit.low, source.low, still if sure else inner, robust=not sure)
    known = undo if sure else None
    if scope == "whole":
        return known, None
    difference, noise = _difference(source, edit, undo, inner)
    part = _changed_part(difference)
    alike = difference.max() < FAINT and noise == FLOOR
    if scope == "local" or (alike and power(undo(edit.low) - edit.low).mean() < FLOOR**2):
        return undo, torch.zeros_like(seen) if part is None else part
    grainier = (_size(edit.fine) / (_size(source.fine) + FLOOR)).median() > GRAINIER
    if part is None or noise > NOISIEST or grainier:
        return known, None
    return (undo, part) if sure or _is_tint(undo, source, edit, part, inner) else (None, None)


def without_ghosts(trust: Tensor, part: Tensor, change: Tensor) -> Tensor:
    """No trust within a changed island that has little on the whole, weighed by its `change`.

    Where a thing was removed, an edge behind it may chance to look like its own.
    """
    maps = torch.cat([part, trust * change, change])[:, 0].cpu().numpy()
    labels, _ = ndimage.label(maps[0] > 0)
    trusted, whole = (np.bincount(labels.ravel(), values.ravel()) for values in maps[1:])
    shares = torch.from_numpy((trusted / np.maximum(whole, 1e-9)).astype(np.float32)[labels])
    replaced = 1 - ramp(upload(shares, trust.device), *REPLACED)
    return trust * (1 - replaced * ramp(blurred(part, 1.0), 0.8, 0.98))


def _difference(source: Bands, edit: Bands, undo: Cast, seen: Tensor) -> tuple[Tensor, float]:
    """How far the edit differs at each place, in multiples of its noise; and that noise."""

    def noise(differences: Tensor) -> float:
        samples = differences[seen > 0].cpu().numpy()
        return max(float(np.quantile(samples, QUIET)) if samples.size else 0.0, FLOOR)

    busy = _size(source.fine) / BUSY
    low = power(undo(edit.low) - source.low).sqrt() / (1 + busy)
    fine = _size(edit.fine - source.fine) / (1 + 4 * busy)
    return torch.maximum(low / noise(low), fine / noise(fine)) * seen, max(noise(low), noise(fine))


def _size(fine: Tensor) -> Tensor:
    return blurred(halved(power(fine)), FINE).sqrt()


def _changed_part(difference: Tensor) -> Tensor | None:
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
    return ramp(blurred(mask, 1.0), 0.02, 0.25)


def _is_tint(undo: Cast, source: Bands, edit: Bands, part: Tensor, seen: Tensor) -> bool:
    """Whether a cast is slight and even outside the part.

    Night or neon may leave only the shadows much as they were, so a large part needs more proof.
    """

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum((2, 3), keepdim=True) / weights.sum().clamp(min=1)

    rest, change = (1 - part) * seen, undo(edit.low) - edit.low
    shift = mean(change, rest)
    spread = mean(power(change - shift), rest).sqrt()
    missed = power(fit_cast(source.low, edit.low, seen)(source.low) - edit.low)
    graded = max(mean(missed, weights) for weights in (part * seen, rest)) < GRADED**2
    dim = power(shift) > DIM**2 * mean(power(source.low), rest)
    if part.mean() > LARGE and (graded or dim):
        return False
    return bool(power(shift).sqrt() < SLIGHT and spread < EVEN)
