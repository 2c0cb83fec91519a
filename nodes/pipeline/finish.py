"""Step 5: a region's result is laid on the full-size source. No network runs."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...frequency import masks
from ...frequency.filters import ramp
from ...frequency.finish import Canvas, compare
from ...frequency.frame import resized
from ...frequency.grade import fit_grade
from ...frequency.replay import nearby_size
from ..host.model import compute_device, to_model_space
from ..host.vae import decode
from .frame import Region
from .request import Request

UNCHANGED = 0.05  # a latent pixel that moved less, in the model's space, fades to the source


@dataclass(frozen=True, eq=False)
class Sampled:
    """A region at the working size: its pictures, and their latents before and after sampling.

    `grades` has, for each picture that takes a look as a grade, the colours to match.
    """

    region: Region
    pictures: Tensor
    before: Tensor
    after: Tensor
    grades: dict[int, Tensor]


def finish(r: Request, sampled: Sampled, mask: Tensor | None, canvas: Canvas) -> None:
    region, device = sampled.region, compute_device()
    change = to_model_space(r.model, sampled.after) - to_model_space(r.model, sampled.before)
    moved = ramp(nearby_size(change.flatten(1, -3)), UNCHANGED / 2, UNCHANGED)[:, 0]
    if not (moved.any() or sampled.grades):
        return
    edits = resized(decode(r.vae, sampled.after), region.view.size)
    for row, item in enumerate(region.view.items):
        source, edit = sampled.pictures[row].to(device), edits[row].to(device)
        layers = compare(source, edit, r.detail, moved=moved[row].to(device))
        if row in sampled.grades:
            colours = edits[row][_counted(sampled.region, item, mask, canvas)].T
            grade = fit_grade(colours, sampled.grades[row], r.look_strength)
            layers = replace(layers, grade=grade.to(device))
        paint = torch.tensor(r.amount)
        if mask is not None:
            painted = region.painted(mask[item % len(mask)][None])
            paint = masks.feathered(painted, r.feather)[0].mul_(r.amount)
        canvas.lay(layers, item, region.view.box, paint)


def _counted(region: Region, item: int, mask: Tensor | None, canvas: Canvas) -> Tensor:
    """The working pixels whose colours a grade starts from: those that are painted and visible."""
    weights, crop = torch.ones(1, *region.view.size), region.view.box.of(canvas.source)[item]
    if mask is not None:
        weights = masks.resized(region.painted(mask[item % len(mask)][None]), region.view.size)
    if crop.shape[2] > 3:
        weights = weights * masks.resized(crop[None, ..., 3], region.view.size)
    return (weights >= weights.max() / 2)[0]
