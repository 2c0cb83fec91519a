"""Scores on the shapes models' tuning scenes, every node at its defaults."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from tools.benchmarks.measures import backdrop_error, decode, edge_error
from tools.host import wired
from tools.host.inprocess import call
from tools.shapes import judge
from tools.shapes.model import shapes_model
from tools.shapes.tasks import pictures, recolour, relook, reshape, restyle
from tools.shapes.vae import real_vae
from tools.shapes.world import LATENT_SCALE

SCENES = 48


def reaches(task, latent, **least):
    reached = task.score(latent)
    assert all(reached[key] >= bound for key, bound in least.items()), reached


def translated(task, **inputs):
    return task.job.translate(**inputs)[0]


@pytest.fixture(params=["model", "transformer"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("make", "recipe", "least"),
    [
        (restyle, partial(wired.fbsdiff, band="high"), {"obeyed": 0.93, "iou": 0.63}),
        (restyle, wired.structure, {"obeyed": 0.95, "iou": 0.82}),
        (reshape, wired.style, {"shape": 0.97, "style": 0.97, "color": 0.93}),
    ],
    ids=["high", "structure", "style"],
)
def test_the_wired_graphs_reach_their_baselines(model, make, recipe, least):
    task = make(model, SCENES)
    reaches(task, recipe(task.job), **least)


def test_the_low_band_reaches_its_baseline(model):
    """One seed's colour share is uncertain by 0.05, so this takes the mean of three."""
    task = reshape(model, SCENES)
    guided = task.job.substitute(task.job.ddim())
    runs = [task.score(task.job.ksampler(model=guided, seed=seed)) for seed in range(3)]
    for trait, least in {"shape": 0.89, "style": 0.97, "color": 0.87}.items():
        assert sum(run[trait] for run in runs) / 3 >= least, runs


@pytest.mark.parametrize("keep", ["structure", "style", "contours"])
def test_a_v_model_follows_the_same_path(model, keep):
    tasks = (restyle(m, 2) for m in (shapes_model("v"), model))
    v, eps = (task.score(translated(task, keep=keep)) for task in tasks)
    assert v == pytest.approx(eps, abs=0.01)


@pytest.mark.xfail(strict=True, reason="the flow's first steps lie above any noise in training")
def test_the_high_band_of_the_unet_as_a_flow_scores_like_eps(model):
    tasks = (restyle(m, 24) for m in (shapes_model("flow"), model))
    flow, eps = (task.score(translated(task, keep="contours")) for task in tasks)
    assert flow == pytest.approx(eps, abs=0.05)


def test_structure_on_the_unet_and_its_look(model):
    task, styled = restyle(model, SCENES), relook(model, SCENES)
    plain = translated(task)
    reaches(task, plain, obeyed=0.95, iou=0.84)
    least = task.score(plain)["iou"] - 0.02
    reaches(styled, translated(styled, look=pictures(styled.looks)), obeyed=0.95, iou=least)


def test_structure_on_the_transformer_and_its_look(transformer):
    task, styled = restyle(transformer, SCENES), relook(transformer, SCENES)
    plain = translated(task)
    reaches(task, plain, obeyed=0.95, iou=0.84)
    reaches(styled, translated(styled, look=pictures(styled.looks)), obeyed=0.95, iou=0.80)


@pytest.mark.xfail(strict=True, reason="0.421 with the blocks that suit photographs")
def test_structures_error_on_the_transformer(transformer):
    task = restyle(transformer, SCENES)
    assert task.error(translated(task)).mean() <= 0.42


@pytest.mark.xfail(strict=True, reason="a look that is obeyed costs a little more on these scenes")
def test_a_look_costs_the_transformer_at_most_002_of_its_overlap(transformer):
    task, styled = restyle(transformer, SCENES), relook(transformer, SCENES)
    least = task.score(translated(task))["iou"] - 0.02
    reaches(styled, translated(styled, look=pictures(styled.looks)), iou=least)


def test_structure_holds_at_a_high_shift_and_with_true_cfg(transformer):
    task = restyle(transformer, SCENES)
    shifted = call("ModelSamplingFlux", model=transformer, max_shift=2.015, base_shift=2.015)
    positive, negative = (
        call("FluxGuidance", conditioning=c, guidance=1.0)
        for c in (task.job.positive, task.job.empty)
    )
    cfg = {"positive": positive, "negative": negative, "cfg": 3.5}
    for inputs in ({"model": shifted}, cfg):
        reaches(task, translated(task, **inputs), iou=0.80)


@pytest.mark.xfail(strict=True, reason="0.797 with the levels and blocks that suit photographs")
def test_structure_holds_in_4_steps(transformer):
    task = restyle(transformer, SCENES)
    reaches(task, translated(task, steps=4), iou=0.80)


def test_wired_structure_holds_on_the_transformer(transformer):
    task = restyle(transformer, SCENES)
    reaches(task, wired.structure(task.job), obeyed=0.93, iou=0.82)


def test_style_on_the_transformer(transformer):
    task = reshape(transformer, SCENES)
    reaches(task, translated(task, keep="style"), obeyed=0.97)


def test_recolouring_the_subject_leaves_the_backdrop(either):
    task = recolour(either, 16)
    result = translated(task)
    reaches(task, result, obeyed=0.95)
    assert task.drift(result).mean() <= 0.16


def test_a_free_canvas_takes_the_look_and_none_of_the_layout(either):
    task = relook(either, 32)
    job = replace(task.job, latent={"samples": torch.zeros_like(task.job.latent["samples"])})
    styled, plain = job.ksampler(model=job.look(pictures(task.looks))), job.ksampler()
    reaches(task, styled, obeyed=0.93)
    ours, theirs = (
        judge.marks(LATENT_SCALE * x["samples"], task.looks)["iou"] for x in (styled, plain)
    )
    assert (ours - theirs).mean() <= 2 * (ours - theirs).std() / len(ours) ** 0.5


@pytest.mark.parametrize(
    ("name", "keep"),
    [
        ("transformer", "structure"),
        ("model", "structure"),
        ("model", "contours"),
        ("model", "layout"),
    ],
)
def test_strength_raises_the_overlap(request, name, keep):
    task = restyle(request.getfixturevalue(name), SCENES if name == "transformer" else 16)
    free, half, usual, most = (
        task.score(translated(task, keep=keep, strength=s, steps=12))["iou"]
        for s in (0, 0.3, 0.5, 1)
    )
    assert free < half < usual < most and most > free + 0.05, (free, half, usual, most)


@pytest.mark.parametrize("keep", ["style", "appearance"])
def test_strength_keeps_more_of_the_look(model, keep):
    task = reshape(model, 12)
    free, usual = (task.marks(translated(task, keep=keep, strength=s, steps=12)) for s in (0, 0.5))
    assert (usual["style"] * usual["color"]).mean() > (free["style"] * free["color"]).mean() + 0.15


def test_alignment_lowers_the_edge_error_and_leaves_the_backdrop_even(model):
    task = restyle(model, 6)
    task = replace(task, job=replace(task.job, vae=real_vae()))
    job, aligned = task.job, wired.alignment(task.job)
    before, after = (
        edge_error(decode(job, x), job.image).sum() for x in (wired.replay(job), aligned)
    )
    assert after < 0.85 * before
    assert backdrop_error(task, aligned)[1].median() < 5


def test_the_largest_alignment_scale_burns_nothing(model):
    job = restyle(model, 6).job
    free, pulled = wired.replay(job), wired.alignment(job, scale=2.0)
    peaks = [x["samples"].abs().amax((1, 2, 3)) for x in (pulled, free, job.latent)]
    assert (peaks[0] < 1.2 * torch.maximum(*peaks[1:])).all()
