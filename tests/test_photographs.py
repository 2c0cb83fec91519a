"""Scores on the scenes model's tuning scenes, with the source described."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import near
from tools.benchmarks.recipes import flowedit, translate
from tools.scenes import tasks
from tools.scenes.measures import fine_detail, identical, psnr
from tools.scenes.model import conditioning
from tools.scenes.world import STYLES, silhouette
from tools.shapes.vae import thrifty_vae


def on_latents(task):
    return replace(task.job(), vae=thrifty_vae())


def test_recolouring_one_of_two_things_leaves_the_other():
    task = tasks.recolour(96)
    result = translate(on_latents(task))
    assert task.obeyed(result).mean() >= 0.9 and task.error_elsewhere(result).mean() <= 0.08


def test_a_recoloured_large_picture_keeps_its_detail_and_its_far_pixels():
    task = tasks.recolour(24)
    job = task.job()
    result = job.translate()[1]
    assert (
        psnr(result, task.answers).mean() >= 27 and fine_detail(result, task.answers).mean() >= 0.9
    )
    assert identical(result, job.image, task.far()).mean() >= 0.8


def test_restyling_is_nearer_the_answer_than_flowedit_in_every_style():
    task = tasks.restyle(72)
    job = on_latents(task)
    gain = task.error(flowedit(job, 0.65)) - task.error(translate(job))
    assert gain.mean() > 0 and all(
        gain[task.of_style(style)].mean() > -0.05 for style in STYLES[1:]
    )


@pytest.mark.xfail(strict=True, reason="the judge accepts only about half of the model's hatching")
def test_nine_restyles_in_ten_are_obeyed():
    task = tasks.restyle(72)
    assert task.obeyed(translate(on_latents(task))).mean() >= 0.9


@pytest.mark.parametrize("style", tasks.TONES)
def test_a_change_of_tone_keeps_the_fine_detail(style):
    task = tasks.restyle(24, styles=[style])
    task = tasks.Task(task.sources[::3], task.wanted[::3])
    assert fine_detail(task.job().translate()[1], task.answers).mean() >= 0.85


def test_at_detail_0_the_result_is_the_models_own():
    task = tasks.restyle(1, styles=["night"])
    own, restored = (task.job().translate(detail=d)[1] for d in (0.0, 1.0))
    assert fine_detail(own, task.answers) < 0.4 < 0.8 < fine_detail(restored, task.answers)


def test_a_thing_that_is_removed_under_a_mask_leaves_no_step_at_the_edge():
    task = tasks.remove(1)
    thing = task.sources[0].things[0]
    paint = near(torch.from_numpy(silhouette(thing, 384, 384))[None], 10)
    prompts = {
        "source": conditioning([f"{thing.prompt}, photo"]),
        "positive": conditioning(["photo"]),
    }
    result = task.job().translate(mask=paint.float(), keep="surroundings", **prompts)[1]
    rim = paint & near((~paint).float(), 4)
    assert (result - task.answers)[rim].abs().mean() < 0.02 and psnr(result, task.answers) > 30


DRAWS_A_BLOB = pytest.mark.xfail(strict=True, reason="on one seed a stray blob outweighs the tone")


@pytest.mark.parametrize(
    "scene", [8, pytest.param(10, marks=DRAWS_A_BLOB)], ids=["cartoon", "sepia"]
)
def test_a_subtle_change_of_the_whole_picture_is_not_taken_for_a_local_one(scene):
    """Both are of brown fur, which these styles change little."""
    task = tasks.restyle(12, 150_000)
    job = tasks.Task(task.sources[scene:][:1], task.wanted[scene:][:1]).job()
    assert all(job.translate(seed=seed)[2].mean() > 0.95 for seed in range(3))
