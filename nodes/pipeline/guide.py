"""Step 3: the plan and the reading become a patched model and a sampler. No network runs."""

from dataclasses import replace

import torch
from torch import Tensor

from ...frequency.look import Look, measure
from ...frequency.trajectory import Reference
from ..guidance.injection import InjectionGuide
from ..guidance.latent import LatentGuide
from ..guidance.look import LookGuide
from ..guidance.replay import Replay
from ..host.editing import Sampler
from ..host.evaluation import euler
from ..host.model import Model, latent_factor
from .plan import Plan


def guide(
    model: Model,
    plan: Plan,
    reference: Reference,
    cells: Tensor | None,
    graphic: Tensor,
    look: Look | None,
) -> tuple[Model, Sampler]:
    """`cells` are the latent pixels that may change. `graphic` says which sources are graphics."""
    trajectory, replay = reference.trajectory, plan.replay
    if plan.latent:
        model = LatentGuide(plan.latent, trajectory).patch(model)
    if plan.injection:
        model = InjectionGuide(plan.injection, reference).patch(model)
    if plan.own_look:
        region = torch.ones(1, *trajectory.source.shape[-2:]) if cells is None else cells
        own, _ = measure(trajectory.source, region, latent_factor(model), graphic)
        model = LookGuide(own, plan.own_look).patch(model)
    if plan.look and look:
        model = LookGuide(look, plan.look, texture=plan.look_texture).patch(model)
        replay = replay and replace(replay, ancestral=True)  # which lets the look build up
    return model, euler() if replay is None else Replay(trajectory, replay).sampler()
