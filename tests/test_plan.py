"""Plans, made without a model."""

from dataclasses import replace

import pytest

from frequency_guided_diffusion.frequency.schedule import NoiseSchedule
from frequency_guided_diffusion.nodes.host.sites import Sites
from frequency_guided_diffusion.nodes.pipeline.plan import Planner
from frequency_guided_diffusion.nodes.pipeline.profiles import PROFILES, TRANSFORMER, UNET
from tests.helpers import each_keep

SCALE = tuple(3 * t / (1 + 2 * t) for t in (1 - step / 1000 for step in range(1000)))
FLUX = Planner(
    TRANSFORMER, NoiseSchedule(True, 1.0), SCALE, Sites((3072,) * 57, (2,) * 57, 2), 8, SCALE[::125]
)
SDXL = replace(FLUX, profile=UNET, sites=Sites((1280,) * 3 + (640,) * 3, (4,) * 3 + (2,) * 3, None))


def cycles(band, side):
    """The last frequency on an axis of a square map that a low band holds, or a high one lacks."""
    row = band.mask(side, side)[0, : side // 2]
    return (int((row == row[0]).sum()) - 1) / (2 if band.transform == "mirrored" else 1)


@each_keep
def test_a_plan_is_a_frozen_value_that_prints(keep):
    plan = FLUX.plan(keep)
    assert repr(plan) == repr(FLUX.plan(keep)) and "object at" not in repr(plan)
    with pytest.raises(AttributeError):
        plan.levels = ()


@pytest.mark.parametrize(
    ("planner", "features"),
    [
        (FLUX, 64),
        (replace(FLUX, profile=PROFILES["QwenImage"]), 83),
        (SDXL, 32),
        (replace(SDXL, profile=PROFILES["SD15 UNet"]), 16),
    ],
    ids=["Flux", "Qwen-Image", "SDXL", "SD1.5"],
)
def test_real_families_have_the_papers_radii_across_their_native_picture(planner, features):
    latent = planner.profile.side // 8
    assert cycles(planner.plan("structure").injection.band, features) == 3
    assert cycles(planner.plan("style").latent.band.at_factor(8), latent) == 5
    assert cycles(planner.plan("contours").latent.band.at_factor(8), latent) == 5


def test_structure_takes_short_steps_at_both_ends():
    levels = [SCALE.index(level) for level in FLUX.plan("structure").levels]
    first, _, middle, _, last = (b - a for a, b in zip(levels, [*levels[1:], 1000], strict=True))
    assert max(first, last) < middle / 2


@pytest.mark.parametrize("keep", ["structure", "style", "surroundings"])
def test_a_plan_stays_on_the_users_sigmas(keep):
    plan = replace(FLUX, given=True).plan(keep)
    assert plan.levels == plan.read_at == FLUX.asked[-len(plan.levels) :] and plan.steps <= 14
    assert plan.injection is None or plan.injection.feature_level == FLUX.asked[-1]


def test_only_a_guided_picture_gets_one_more_level_after_kleins():
    klein = replace(FLUX, asked=(1.0, 0.967, 0.908, 0.767), given=True)
    assert klein.plan("surroundings").levels == klein.asked[1:]
    assert klein.plan("structure").levels == pytest.approx((*klein.asked[1:], 0.412), abs=1e-3)


def test_a_transformers_last_step_and_its_quiet_levels_are_free(transformer):
    plan = replace(FLUX, asked=(0.9, 0.8, 0.7), given=True).plan("structure")
    assert plan.injection.blocks[13].weights(transformer, [0.9, 0.8, 0.7, 0]) == [1, 1, 0]
    assert plan.injection.blocks[13].weights(transformer, [0.9, 0.375, 0.1, 0]) == pytest.approx(
        [1, 0, 0]
    )
    assert SDXL.plan("structure").injection.blocks[0].weights(transformer, [0.9, 0.1, 0]) == [1, 1]


def test_an_edit_model_needs_no_injection_and_no_ghost_filter():
    editing = replace(FLUX, sees_source=True)
    assert repr(editing.plan("structure")) == repr(editing.plan("surroundings"))
    assert (
        not editing.plan("structure").injection
        and not editing.plan("structure").replay.ghost_filter
    )
    assert FLUX.plan("surroundings").replay.ghost_filter and FLUX.plan("style").replay.ghost_filter
