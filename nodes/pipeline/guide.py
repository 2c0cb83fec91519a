"""Step 3: the plan and the reading become a patched model and a sampler. No network runs."""

from functools import partial

from torch import Tensor

from ...frequency.alignment import edge_mask, grey
from ...frequency.change import tidied
from ...frequency.look import Look, measure
from ...frequency.trajectory import Reference
from ..guidance.alignment import AlignmentGuide
from ..guidance.injection import InjectionGuide
from ..guidance.latent import LatentGuide
from ..guidance.look import LookGuide
from ..guidance.replay import Replay
from ..host.editing import Sampler
from ..host.evaluation import euler
from ..host.model import Model
from ..host.vae import linear_decoder
from .frame import Canvas
from .plan import Plan

EDGE_RADIUS, EDGE_SCALE = 40.0, 0.6  # finer edges than the paper's, pulled harder


def guide(
    canvas: Canvas, latent: Tensor, plan: Plan, reference: Reference, look: Look | None
) -> tuple[Model, Sampler]:
    model, trajectory = canvas.model, reference.trajectory
    if plan.latent:
        model = LatentGuide(plan.latent, trajectory).patch(model)
    if plan.injection:
        model = InjectionGuide(plan.injection, reference).patch(model)
    if plan.alignment:
        edges, decoder = edge_mask(grey(canvas.pictures), EDGE_RADIUS), linear_decoder(canvas.vae)
        model = AlignmentGuide(latent, edges, decoder.to, plan.alignment, EDGE_SCALE).patch(model)
    if plan.own_look:
        own, _ = measure(trajectory.source, canvas.cells(canvas.frame), canvas.factor)
        model = LookGuide(own, plan.own_look).patch(model)
    if plan.look and look:
        model = LookGuide(look, plan.look, texture=plan.look_texture).patch(model)
    if not plan.replays:
        return model, euler()
    tidy = partial(tidied, new_subject=plan.new_subject)
    return model, Replay(trajectory, plan.first_share, tidy).sampler()
