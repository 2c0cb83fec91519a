"""Frequency Translate with a mask: the crop, the seam and everything that must stay."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from frequency_guided_diffusion.frequency import frame, masks
from frequency_guided_diffusion.frequency.islands import islands
from frequency_guided_diffusion.nodes.pipeline.frame import Framing
from tests import zoo
from tests.helpers import box, changed, distance, each_keep, near, photograph, randn
from tools.scenes import tasks as scenes
from tools.shapes import judge
from tools.shapes.model import conditioning
from tools.shapes.tasks import pictures
from tools.shapes.vae import caching_vae, real_vae
from tools.shapes.world import LATENT_SCALE, Scene

# isort: split
import comfy.utils

AREA = 1 / 64  # 128x128, in megapixels
STAR = Scene("star", "poster", "orange", 100_009)


@each_keep
def test_only_the_paint_and_its_seam_change(job, keep):
    image, mask = photograph("astronaut", 301, 203), box(3, 70, 221, 301, (203, 301))
    latent, result, _ = job.translate(image=image, mask=mask, keep=keep, max_megapixels=AREA)
    assert not changed(result, image)[~near(mask, 4)].any()
    assert changed(result, image)[mask > 0].float().mean() > 0.9
    assert latent["samples"].shape == (1, 4, 14, 20)
    assert latent["noise_mask"][0, 0, 0].tolist() == [0] * 14 + [1] * 6


def test_a_small_mask_on_a_large_picture_is_redrawn_at_the_models_size(job):
    star = pictures([STAR])
    image = star[:, :1, :1].repeat(1, 1000, 1500, 1)
    image[:, 500:628, 900:1028] = star
    inputs = {"image": image, "mask": box(505, 600, 915, 1015, (1000, 1500)), "vae": real_vae()}
    prompt = {"positive": conditioning(["a blue star, poster"]), "steps": 20, "cfg": 7.5}
    latent, result, _ = job.translate(**inputs, **prompt, max_megapixels=AREA)
    was, now = (image[..., 0] > 0.7), (result[..., 2] > result[..., 1] + 0.15)
    assert (was & now).sum() / (was | now).sum() > 0.75
    whole = frame.resized(result, (112, 160))
    assert distance(latent, real_vae().encode(whole)) < 1e-4


def test_six_edits_in_a_row_leave_the_rest_bit_identical(flux):
    flux = replace(flux, vae=zoo.image_vae(4))
    source = image = photograph("coffee", 400, 300)
    strokes = [box(20 + 30 * i, 60 + 30 * i, 50 * i, 50 * i + 40, (300, 400)) for i in range(6)]
    for mask in strokes:
        image = flux.translate(image=image, mask=mask, max_megapixels=AREA)[1]
    assert not changed(image, source)[~near(sum(strokes), 4)].any()
    assert all(changed(image, source)[mask > 0].any() for mask in strokes)


@pytest.mark.parametrize("seed", range(8))
def test_islands_hold_all_paint_do_not_overlap_and_are_few(seed):
    rng = np.random.default_rng(seed)
    size = tuple(map(int, rng.integers(90, 1500, 2)))
    mask = torch.zeros(1, *size)
    for _ in range([1, 3, 30, 600][seed % 4]):
        top, left, side = *map(int, rng.integers(np.subtract(size, 6))), int(rng.integers(4, 24))
        mask[:, top : top + side, left : left + side] = 1
    found, covered = islands(mask[0], 128**2), torch.zeros_like(mask)
    for island in found:
        island.of(covered).add_(1)
        crop = frame.around(island, size, 128**2, margin=4)
        assert (
            min(island.within(crop)[:2]) >= 0 and crop.of(mask).sum() >= island.of(mask).sum() > 0
        )
    assert len(found) <= 16 and covered.max() == 1 and covered[mask > 0].all()


def test_close_islands_merge_and_far_ones_do_not():
    def count(gap):
        mask = box(100, 175, 100, 175, (600, 600)) + box(100, 175, 175 + gap, 250 + gap, (600, 600))
        return len(islands(mask[0], 128**2))

    assert (count(20), count(60)) == (1, 2)


def test_a_dab_is_enlarged_three_times_at_most():
    assert frame.around(frame.Box(500, 500, 4, 4), (1000, 1000), 384**2).size == (128, 128)


def test_fine_stripes_shrink_to_grey_without_moire():
    stripes = (torch.arange(500.0) % 2).view(1, 1, 500, 1).expand(1, 500, 500, 3)
    assert (frame.resized(stripes, (96, 96)) - 0.5).abs().max() < 0.05


@pytest.mark.parametrize("width", [0, 1, 4, 11])
def test_the_feather_falls_evenly_and_ends_at_its_width(width):
    mask = box(0, 64, 0, 32, (64, 64)) * box(0, 40, 0, 64, (64, 64))
    faded = masks.feathered(mask.clone(), width)
    assert (
        faded[0, 0] - ((32 + width - torch.arange(64)) / (width + 1)).clamp(0, 1)
    ).abs().max() < 1e-5
    assert not faded[~near(mask, width)].any()


@pytest.mark.parametrize("feather", [0, 4, 20])
def test_a_protected_face_and_all_beyond_the_feather_keep_their_bits(flux, feather):
    image = photograph("astronaut", 512, 512)
    mask = box(0, 400, 60, 460, (512, 512)) * ~near(box(120, 121, 225, 226, (512, 512)), 40)
    _, result, marked = flux.translate(image=image, mask=mask, feather=feather, max_megapixels=AREA)
    assert not changed(result, image)[~near(mask, feather) | (marked == 0)].any()
    assert changed(result, image)[near(mask, feather) & (mask == 0)].any() == bool(feather)
    assert changed(result, image)[mask > 0].float().mean() > 0.9


def test_a_masked_edit_keeps_the_tone_of_a_vae_that_shifts_it(job, monkeypatch):
    job, mask = replace(job, vae=real_vae(), steps=2), box(32, 96, 32, 96)
    true, decode = job.translate(mask=mask)[1], job.vae.decode
    monkeypatch.setattr(job.vae, "decode", lambda latent: decode(latent) - 0.1)
    assert (job.translate(mask=mask)[1] - true)[mask > 0].abs().mean() < 0.005


def test_a_stroke_acts_alike_wherever_it_lies_and_however_thin(job):
    inputs = {"positive": conditioning(["a blue star, neon"]), "image": pictures([STAR])}

    def effect(left, width):
        mask = box(0, 128, left, left + width)
        return (job.translate(mask=mask, **inputs)[1] - inputs["image"])[mask > 0].abs().mean()

    on, off, thin = effect(56, 8), effect(60, 8), effect(58, 3)
    assert on / 1.5 < off < on * 1.5 and thin > on / 2


@pytest.mark.parametrize("keep", ["style", "appearance"])
def test_nothing_burns_at_a_masks_edge(job, keep):
    star, mask = pictures([STAR]), box(16, 104, 40, 112)
    inputs = {"image": star, "positive": conditioning(["heart"]), "steps": 20, "cfg": 7.5}
    result = job.translate(mask=mask, keep=keep, vae=real_vae(), **inputs)[1]
    rim = near(mask, 8) & near(1 - mask, 8)
    ground, paint = star[0, 0, 0], star[0, 56, 64]
    along = ((result[rim] - ground) @ (paint - ground) / (paint - ground).square().sum()).clamp(
        0, 1
    )
    stray = (result[rim] - ground.lerp(paint, along[:, None])).abs().amax(1)
    assert stray.quantile(0.99) < 0.15


def test_grey_paint_changes_less(flux):
    strong, weak = (flux.translate(mask=m * box(16, 112, 16, 112))[1] for m in (1.0, 0.3))
    assert 0 < distance(weak, flux.image) < 0.7 * distance(strong, flux.image)


def test_a_picture_whose_mask_is_blank_stays_in_a_batch_and_in_a_list(flux, executor):
    pair = box(20, 90, 30, 100), torch.zeros(1, 128, 128)
    batch = flux.translate(image=flux.image.repeat(2, 1, 1, 1), mask=torch.cat(pair))[1]
    listed = executor.run("FrequencyTranslate", **flux.translating(), mask=pair)[1]
    for edited, left in (batch.split(1), listed):
        assert torch.equal(left, flux.image) and distance(edited, flux.image) > 0.05


def test_masks_as_people_save_them(flux):
    mask = box(32, 96, 64, 112)
    clean = flux.translate(mask=mask)[1]
    speckled = (mask + 0.03 * randn(*mask.shape).sigmoid()).clamp(max=1)
    for other in (
        speckled,
        mask[0],
        mask[:, None],
        mask.half(),
        box(64, 192, 128, 224, (256, 256)),
    ):
        assert distance(flux.translate(mask=other)[1], clean) < 1e-4


def test_a_patchs_hint_stays_lined_up(flux, executor, remarks):
    model, patch = flux.model.clone(), partial(dict)  # as Qwen's DiffSynth ControlNet is
    patch.image = flux.image
    model.set_model_double_block_patch(patch)
    inputs = {"model": model, "mask": box(8, 40, 8, 40), "steps": 2}
    latent, _, _ = executor.run("FrequencyTranslate", **flux.translating() | inputs)
    assert "whole picture" in remarks[0]
    assert distance(latent["samples"][..., 5:, :], flux.latent["samples"][..., 5:, :]) < 1e-5


def test_an_upstream_guides_region_stays_lined_up(job):
    mask, elsewhere = box(8, 40, 8, 40), box(0, 128, 64, 128)
    red, blue = (
        job.translate(model=job.look(look, mask=elsewhere), mask=mask)[1]
        for look in (pictures([STAR]), 1 - pictures([STAR]))
    )
    assert distance(red, blue) < 1e-4


@pytest.fixture
def stars():
    """Three 75-pixel stars on 1024x768, and a mask for each."""
    star = pictures([STAR])
    image, paint = star[:, :1, :1].repeat(1, 768, 1024, 1), []
    for top, left in ((20, 30), (600, 120), (300, 850)):
        image[:, top : top + 128, left : left + 128] = star
        paint.append(box(top + 5, top + 100, left + 15, left + 115, (768, 1024)))
    return image, paint


def test_far_apart_islands_keep_their_subjects_and_do_not_depend_on_each_other(flux, stars, passes):
    image, paint = stars
    inputs = {"image": image, "positive": conditioning(["a blue star, poster"], flux.model)}
    translate = partial(flux.translate, **inputs, vae=caching_vae(), max_megapixels=AREA)
    result = translate(mask=sum(paint) + box(767, 768, 1023, 1024, (768, 1024)))[1]
    assert sum(passes) == 3 * 11
    was, now = (image[..., 0] > 0.7), (result[..., 2] > result[..., 1] + 0.15)
    assert (was & now).sum() / (was | now).sum() > 0.8
    passes.clear()
    assert torch.equal(translate(mask=paint[1])[1][paint[1] > 0], result[paint[1] > 0])
    assert torch.equal(translate(mask=torch.cat(paint))[1], result) and not passes
    translate(mask=paint[0] + paint[1] + paint[2].roll(9, 1))
    assert sum(passes) == 11


def test_in_a_batch_a_small_mask_does_not_take_a_large_ones_box(flux, stars):
    image, paint = stars
    translate = partial(flux.translate, max_megapixels=AREA, same_noise=True)
    pair = torch.cat([box(0, 700, 0, 900, (768, 1024)), paint[0]])
    together = translate(image=image.repeat(2, 1, 1, 1), mask=pair)[1]
    assert distance(together[1:], translate(image=image, mask=paint[0])[1]) < 1e-5


def test_one_bar_covers_all_regions(flux, stars, monkeypatch):
    updates = []
    monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", lambda *u, **_: updates.append(u[:2]))
    monkeypatch.setattr(comfy.utils, "PROGRESS_THROTTLE_MIN_INTERVAL", 0, raising=False)
    flux.translate(image=stars[0], mask=sum(stars[1]), max_megapixels=AREA)
    assert updates == [(done, 33) for done in range(1, 34)]


def test_faint_paint_keeps_most_of_the_grain(flux):
    image, mask = photograph("chelsea", 400, 300), box(60, 240, 100, 300, (300, 400))
    result = flux.translate(image=image, mask=0.1 * mask, max_megapixels=AREA)[1]
    own, left = (p[:, 70:230, 110:290].diff(dim=2).flatten() for p in (image, result))
    assert 0.88 < (own @ left) / (own @ own) < 1 and distance(result, image) > 0.01


def test_a_thin_stroke_survives_a_mask_that_shrinks_on_one_axis_only():
    for row in range(1000, 1008):
        assert masks.resized(box(row, row + 1, 0, 500, (2048, 500)), (512, 512)).sum() == 512


def test_frames_whose_masks_differ_a_little_do_not_jitter(flux, stars):
    image, (paint, *_) = stars
    pair = torch.cat([paint, paint.roll(5, 2)])
    inputs = {"image": image.repeat(2, 1, 1, 1), "same_noise": True, "max_megapixels": AREA}
    first, second = flux.translate(mask=pair, **inputs)[1]
    assert (
        255 * (first - second)[pair.amin(0) > 0].abs().max() < 2
        and distance(first, image[0]) > 0.01
    )
    assert not changed(second[None], image)[~near(pair[1:], 4)].any()


@pytest.mark.parametrize("socket", [True, False], ids=["alpha", "RGBA"])
def test_a_cut_out_stays_transparent_and_its_hidden_colours_have_no_effect(flux, socket):
    clear, results = 1 - masks.feathered(box(30, 100, 30, 100), 3), []
    for hidden in (torch.zeros(3), torch.tensor([0.0, 1.0, 0.0])):
        image = torch.where(clear[..., None] == 1, hidden, flux.image)
        rgba = torch.cat([image, 1 - clear[..., None]], 3)
        results.append(
            flux.translate(**{"image": image, "alpha": clear} if socket else {"image": rgba})[1]
        )
        assert torch.equal(results[-1][..., 3], 1 - clear)
        assert (
            changed(results[-1], rgba)[clear < 1].any()
            and not changed(results[-1], rgba)[clear == 1].any()
        )
    assert torch.equal(*(result[clear < 1] for result in results))


def test_a_black_logo_on_a_clear_ground_has_shapes_to_keep(flux):
    clear = 1 - box(30, 100, 30, 100)
    assert flux.translate(image=0 * flux.image, alpha=clear)[1][..., :3].max() > 0.1


@pytest.mark.parametrize("source", ["flat", "star"])
def test_surroundings_adds_or_replaces_a_thing_where_structure_holds_the_old_outline(both, source):
    star, heart = pictures([STAR]), replace(STAR, shape="heart", color="blue")
    image = star if source == "star" else star[:, :1, :1].expand_as(star)
    inputs = {
        "image": image.repeat(4, 1, 1, 1),
        "positive": conditioning([heart.prompt], both.model),
    }
    settings = {"mask": box(4, 116, 8, 120), "steps": 8 if both.cfg == 1 else 20}
    result = both.translate(**inputs, **settings, keep="surroundings")[0]["samples"]
    assert judge.score(LATENT_SCALE * result, [heart] * 4)["obeyed"] >= 0.75
    if source == "star":
        held = both.translate(**inputs, **settings)[0]["samples"]
        assert judge.score(LATENT_SCALE * held, [heart] * 4)["shape"] <= 0.5


def test_a_wide_feather_reaches_as_far_as_it_says(flux):
    image, mask = photograph("astronaut", 512, 512), box(200, 300, 200, 300, (512, 512))
    marked = flux.translate(image=image, mask=mask, feather=64, max_megapixels=AREA)[2]
    assert marked[0, 250, 300 + 48] > 0.2 and not marked[~near(mask, 64)].any()


@pytest.mark.parametrize("crops", [True, False])
def test_a_clip_whose_paint_travels_is_not_opened_along_its_whole_trail(crops):
    moving = torch.cat([box(100, 160, 30 * n, 30 * n + 60, (256, 512)) for n in range(12)])
    regions = Framing(12, (256, 512), (96, 192), 16, crops=crops, steady=True).regions(
        range(12), moving
    )
    assert [region.view.items for region in regions] == [(n, n + 1) for n in range(0, 12, 2)]


def test_a_soft_rim_takes_a_grade_as_the_rest_does():
    job, image = scenes.restyle(1).job(), photograph("astronaut", 256, 256) / 2 + 0.25
    clear = 1 - masks.feathered(box(60, 200, 60, 200, (256, 256)), 12)
    inputs = {"image": image, "alpha": clear, "look": 0.3 * image + 0.1, "positive": job.described}
    result = job.translate(**inputs)[1][..., :3]
    assert (result - (0.3 * image + 0.1))[clear < 1].abs().max() < 0.05
