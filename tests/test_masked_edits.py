"""Frequency Translate with a mask: the crop, the seam and everything that must stay."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from frequency_guided_diffusion.frequency import frame
from frequency_guided_diffusion.nodes.pipeline.frame import Canvas
from tests import zoo
from tests.helpers import box, distance, each_keep, photograph, randn
from tools.host.inprocess import call
from tools.shapes.model import conditioning
from tools.shapes.tasks import pictures
from tools.shapes.vae import real_vae
from tools.shapes.world import Scene

AREA = 1 / 64  # 128x128, in megapixels
STAR = Scene("star", "poster", "orange", 100_009)


def near(mask, pixels):
    return (
        F.max_pool2d(
            F.max_pool2d(mask, (2 * pixels + 1, 1), 1, (pixels, 0)),
            (1, 2 * pixels + 1),
            1,
            (0, pixels),
        )
        > 0
    )


def changed(result, source):
    return (result != source).any(-1)


@each_keep
def test_only_the_paint_and_its_seam_change(job, keep):
    image, mask = photograph("astronaut", 301, 203), box(3, 70, 221, 301, (203, 301))
    latent, result = job.translate(image=image, mask=mask, keep=keep, max_megapixels=AREA)
    assert not changed(result, image)[~near(mask, 10)].any()
    assert changed(result, image)[mask > 0].float().mean() > 0.9
    assert latent["samples"].shape == (1, 4, 14, 20)
    assert latent["noise_mask"][0, 0, 0].tolist() == [0] * 14 + [1] * 6


def test_a_small_mask_on_a_large_picture_is_redrawn_at_the_models_size(job):
    star = pictures([STAR])
    image = star[:, :1, :1].repeat(1, 1000, 1500, 1)
    image[:, 500:628, 900:1028] = star
    inputs = {"image": image, "mask": box(505, 600, 915, 1015, (1000, 1500)), "vae": real_vae()}
    prompt = {"positive": conditioning(["a blue star, poster"]), "steps": 20, "cfg": 7.5}
    latent, result = job.translate(**inputs, **prompt, max_megapixels=AREA)
    was, now = (image[..., 0] > 0.7), (result[..., 2] > result[..., 1] + 0.15)
    assert (was & now).sum() / (was | now).sum() > 0.75
    whole = frame.resized(result, (112, 160))
    assert distance(latent, real_vae().encode(whole)) < 1e-4


def test_six_edits_in_a_row_leave_the_rest_bit_identical(flux):
    flux = replace(flux, vae=zoo.image_vae(4))
    source = image = photograph("coffee", 400, 300)
    masks = [box(20 + 30 * i, 60 + 30 * i, 50 * i, 50 * i + 40, (300, 400)) for i in range(6)]
    for mask in masks:
        image = flux.translate(image=image, mask=mask, max_megapixels=AREA)[1]
    assert not changed(image, source)[~near(sum(masks), 6)].any()
    assert all(changed(image, source)[mask > 0].any() for mask in masks)


@pytest.mark.parametrize("seed", range(8))
def test_a_crop_holds_its_mask_and_goes_back_where_it_was(seed):
    rng = np.random.default_rng(seed)
    height, width = map(int, rng.integers(90, 700, 2))
    top, left = int(rng.integers(height - 10)), int(rng.integers(width - 10))
    mask = box(
        top,
        top + int(rng.integers(1, 200)),
        left,
        left + int(rng.integers(1, 200)),
        (height, width),
    )
    image = F.interpolate(randn(1, 3, 6, 6, seed=seed).sigmoid(), (height, width), mode="bicubic")
    image, crop = image.clamp(0, 1).movedim(1, -1), frame.around(mask, 128**2, 16)
    assert crop.size[0] % 16 == crop.size[1] % 16 == 0
    assert np.prod(crop.size) == pytest.approx(128**2, rel=0.2)
    everywhere = torch.ones(1, *crop.size)
    assert (crop.paste(image, crop.cut(image), everywhere) - image).abs().mean() < 2e-4
    covered = crop.paste(0 * image, torch.ones(1, *crop.size, 3), everywhere)[..., 0] > 0.9
    rows, columns = mask[0].any(1).sum(), mask[0].any(0).sum()
    assert covered[near(mask, int(min(rows, columns)) // 4)].all()


def test_a_speck_is_enlarged_three_times_at_most():
    crop = frame.around(box(500, 504, 500, 504, (1000, 1000)), 384**2, 16)
    assert (crop.box, crop.size) == ((128, 128), (384, 384))


def test_fine_stripes_shrink_to_grey_without_moire():
    stripes = (torch.arange(500.0) % 2).view(1, 1, 500, 1).expand(1, 500, 500, 3)
    assert (frame.resized(stripes, (96, 96)) - 0.5).abs().max() < 0.05


def test_an_edit_is_whole_up_to_the_pictures_edge_and_fades_over_its_seam(job, monkeypatch):
    """The VAE draws white wherever the paint or its seam lies, and is faithful elsewhere."""
    black, source = torch.zeros(1, 64, 64, 3), torch.zeros(1, 4, 8, 8)
    white = box(0, 64, 0, 40, (64, 64))[..., None].expand_as(black)
    monkeypatch.setattr(job.vae, "decode", lambda _: white)
    canvas = Canvas(job.model, job.vae, black, box(0, 64, 0, 32, (64, 64)), 64**2, crop=False)
    shares = canvas.finish(source, source + 5)[1][0, ..., 0]
    assert (shares - ((40 - torch.arange(64)) / 9).clamp(0, 1)).abs().max() < 1e-5


def test_the_vaes_shift_of_tone_is_taken_out():
    original, weights = photograph("chelsea", 128, 96), box(24, 72, 32, 96, (96, 128))
    edit = torch.where(weights[..., None] > 0, original.flip(1), original).clamp(0.1, 0.9)
    shift = torch.tensor([0.04, 0.0, -0.03]) + torch.linspace(-0.02, 0.02, 128)[:, None]
    restored = frame.match_tone(edit + shift, original.clamp(0.1, 0.9), weights, 8)
    assert (restored - edit).abs().mean() < 0.003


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
    masks = box(20, 90, 30, 100), torch.zeros(1, 128, 128)
    batch = flux.translate(image=flux.image.repeat(2, 1, 1, 1), mask=torch.cat(masks))[1]
    listed = executor.run("FrequencyTranslate", **flux.translating(), mask=masks)[1]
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


def test_a_controlnets_hint_stays_lined_up(job, executor, remarks):
    inputs = {"control_net": zoo.controlnet(), "image": job.image, "strength": 0.2}
    positive, _ = call(
        "ControlNetApplyAdvanced", positive=job.positive, negative=job.empty, **inputs
    )
    mask = box(8, 40, 8, 40)
    latent, image = executor.run(
        "FrequencyTranslate", **job.translating() | {"positive": positive}, mask=mask
    )
    assert "whole picture" in remarks[0]
    assert distance(latent["samples"][..., 5:, :], job.latent["samples"][..., 5:, :]) < 1e-5
    assert not changed(image, job.image)[~near(mask, 8)].any()


@pytest.mark.parametrize("hint", ["reference", "patch"])
def test_an_edit_models_reference_or_a_patchs_hint_stays_lined_up(flux, hint):
    model, positive = flux.model.clone(), flux.positive
    if hint == "patch":  # as Qwen's DiffSynth ControlNet is
        patch = partial(dict)
        patch.image = flux.image
        model.set_model_double_block_patch(patch)
    else:
        positive = [[t, e | {"reference_latents": [flux.latent["samples"]]}] for t, e in positive]
    latent, _ = flux.translate(model=model, positive=positive, mask=box(8, 40, 8, 40), steps=2)
    assert distance(latent["samples"][..., 5:, :], flux.latent["samples"][..., 5:, :]) < 1e-5


def test_an_upstream_guides_region_stays_lined_up(job):
    mask, elsewhere = box(8, 40, 8, 40), box(0, 128, 64, 128)
    red, blue = (
        job.translate(model=job.look(look, mask=elsewhere), mask=mask)[1]
        for look in (pictures([STAR]), 1 - pictures([STAR]))
    )
    assert distance(red, blue) < 1e-4
