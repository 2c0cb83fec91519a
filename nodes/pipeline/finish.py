"""Step 5: a region's result is laid on the full-size source. No network runs."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...frequency import masks
from ...frequency.confine import Scope
from ...frequency.filters import ramp
from ...frequency.finish import Canvas, compare, seamless, shares
from ...frequency.frame import resized
from ...frequency.grade import fit_grade
from ...frequency.replay import nearby_size
from ..host.model import compute_device, to_model_space
from ..host.vae import decode
from .frame import Region
from .plan import Plan
from .read import knows_source
from .request import Request

UNCHANGED = 0.05  # a latent pixel that moved less, in the model's space, fades to the source
EVERYWHERE = 0.15  # if three quarters of them moved this far, no part of the edit is a tint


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


def finish(r: Request, plan: Plan, sampled: Sampled, mask: Tensor | None, canvas: Canvas) -> None:
    region, device = sampled.region, compute_device()
    change = to_model_space(r.model, sampled.after) - to_model_space(r.model, sampled.before)
    sizes = nearby_size(change.flatten(1, -3))[:, 0]
    moved = ramp(sizes, UNCHANGED / 2, UNCHANGED)
    if not (moved.any() or sampled.grades):
        return
    edits = (
        resized(decode(r.vae, sampled.after), region.view.size) if moved.any() else sampled.pictures
    )
    # Guidance that does not cancel moves every pixel, whatever the prompt asks for.
    cancels = knows_source(r)
    for row, item in enumerate(region.view.items):
        source, edit = sampled.pictures[row].to(device), edits[row].to(device)
        painted = None if mask is None else region.painted(mask[item % len(mask)][None])
        if plan.blends_in and painted is not None:
            edit = seamless(source, edit, masks.resized(painted, region.view.size)[0].to(device))
        meant = cancels and sizes[row].quantile(0.25) > EVERYWHERE
        scope: Scope = "whole" if meant else "auto"
        layers = compare(source, edit, r.detail, scope, moved=moved[row].to(device))
        if row in sampled.grades:
            colours = edits[row][_counted(region, canvas.source[item][None], painted)].T
            grade = fit_grade(colours, sampled.grades[row], r.look_strength)
            layers = replace(layers, grade=grade.to(device))
        canvas.lay(layers, item, region.view.box, shares(painted, r.feather, r.amount))


def _counted(region: Region, picture: Tensor, painted: Tensor | None) -> Tensor:
    """The working pixels whose colours a grade starts from: those that are painted and visible."""
    size = region.view.size
    weights = torch.ones(1, *size) if painted is None else masks.resized(painted, size)
    if picture.shape[3] > 3:
        weights = weights * masks.resized(region.view.box.of(picture)[..., 3], size)
    return (weights >= weights.max() / 2)[0]
