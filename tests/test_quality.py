"""Scores on 48 scenes of the shapes model, every node at its defaults, and what they cost."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from frequency_guided_diffusion.nodes.host.model import noise_schedule
from tools.benchmarks.measures import backdrop_error, decode, edge_error
from tools.host import wired
from tools.shapes.model import shapes_model
from tools.shapes.tasks import reshape, restyle


def high_band(job):
    """A flow schedule's first two steps lie above any noise that the network was trained on."""
    start = {"steps": 18, "denoise": 0.9} if noise_schedule(job.model).flow else {}
    return job.ksampler(model=job.substitute(job.ddim(), band="high"), **start)


RECIPES = {
    "high": (restyle, high_band),
    "structure": (restyle, wired.structure),
    "style": (reshape, wired.style),
}


@cache
def scores(name, prediction, scenes):
    make, recipe = RECIPES[name]
    task = make(shapes_model(prediction), scenes)
    return task.score(recipe(task.job))


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("high", {"obeyed": 0.93, "iou": 0.63}),
        ("structure", {"obeyed": 0.95, "iou": 0.82}),
        ("style", {"shape": 0.97, "style": 0.97, "color": 0.93}),
    ],
)
def test_recipes_reach_their_baselines(name, least):
    reached = scores(name, "eps", 48)
    assert all(reached[key] >= bound for key, bound in least.items()), reached


def test_the_low_band_reaches_its_baseline(model):
    """One seed's colour share is uncertain by 0.05, so this takes the mean of three."""
    task = reshape(model, 48)
    guided = task.job.substitute(task.job.ddim())
    runs = [task.score(task.job.ksampler(model=guided, seed=seed)) for seed in range(3)]
    for trait, least in {"shape": 0.89, "style": 0.97, "color": 0.87}.items():
        assert sum(run[trait] for run in runs) / 3 >= least, runs


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(("prediction", "scenes"), [("v", 4), ("flow", 48)])
def test_other_parameterisations_score_alike(name, prediction, scenes):
    """A v model follows the very same path, so a few scenes prove it. A flow's levels differ."""
    assert scores(name, prediction, scenes) == pytest.approx(scores(name, "eps", scenes), abs=0.05)


def test_alignment_lowers_the_edge_error_and_leaves_the_backdrop_even(model):
    task = restyle(model, 6)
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


@pytest.mark.parametrize(
    ("recipe", "whole", "cut_short"),
    [(wired.fbsdiff, 52, 0), (wired.style, 60, 0), (wired.structure, 60, 20)],
)
def test_cost_at_the_defaults(job, passes, recipe, whole, cut_short):
    recipe(replace(job, steps=20))
    assert sum(passes) == whole
    assert sum(passes) == whole + cut_short
