"""The one-node edit and the preview, through ComfyUI's executor."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from tests.helpers import distance, same, with_image
from tools.benchmarks.measures import likeness
from tools.host import wired
from tools.host.inprocess import call
from tools.shapes.model import conditioning
from tools.shapes.tasks import reshape

WIRED = {
    "structure": wired.structure,
    "style": wired.style,
    "appearance": partial(wired.fbsdiff, band="low"),
    "layout": partial(wired.fbsdiff, band="mid"),
    "contours": partial(wired.fbsdiff, band="high"),
}
each_keep = pytest.mark.parametrize("keep", WIRED)


@pytest.fixture
def job(job):
    return with_image(job, job.image[:, ::2, ::2])


@each_keep
def test_it_equals_the_wired_graph(job, executor, keep):
    job = replace(job, seed=7)
    assert same(job.translate(executor, keep=keep), WIRED[keep](job))


@each_keep
def test_a_new_prompt_strength_or_mask_repeats_no_inversion(job, executor, evaluations, keep):
    job.translate(executor, keep=keep)
    job, sampling = replace(job, positive=conditioning(["a red heart"])), 2 * job.steps
    for changes in ({}, {"mask": torch.eye(64)[None]}, {"strength": 0.3}):
        evaluations["whole"].clear(), evaluations["begun"].clear()
        job.translate(executor, keep=keep, **changes)
        assert sum(evaluations["whole"]) == sampling
        assert "strength" in changes or sum(evaluations["begun"]) == sampling


@pytest.mark.parametrize("keep", ["structure", "appearance"])
def test_the_source_prompt_is_used(job, executor, keep):
    described = job.translate(executor, keep=keep, source=conditioning(["a yellow circle, sketch"]))
    assert distance(described, job.translate(executor, keep=keep)) > 1e-3


@each_keep
def test_only_the_masked_area_changes(job, executor, keep):
    job, mask = with_image(job, job.image[:, :63, :61]), torch.zeros(1, 63, 61)
    mask[:, 19:43, 26:] = 1  # whole latent pixels, once the VAE has cropped 3 rows and 2 columns
    change = (
        job.translate(executor, keep=keep, mask=mask)["samples"] - job.latent["samples"]
    ).abs()
    expected = torch.zeros(7, 7, dtype=torch.bool)
    expected[2:5, 3:] = True
    assert torch.equal(change[0].amax(0) > 1e-3, expected)


def test_a_large_picture_is_scaled_down_with_its_mask(job, executor):
    image = call(
        "ImageScale",
        image=job.image,
        upscale_method="bilinear",
        width=4000,
        height=3000,
        crop="disabled",
    )
    mask = (torch.arange(4000) >= 2000).float().expand(1, 3000, -1)
    result = job.translate(executor, image=image, mask=mask, max_megapixels=0.012)
    assert result["samples"].shape == (1, 4, 12, 16)
    assert result["noise_mask"][0, 0, 0].tolist() == [0] * 8 + [1] * 8


def test_lists_are_refused(job, executor):
    for name, value in {"image": job.image, "positive": job.positive, "strength": 0.5}.items():
        with pytest.raises(ValueError, match=f"{name} is a list of 2. Give one value or a batch"):
            job.translate(executor, **{name: (value, value)})


def test_a_one_channel_picture(job, executor):
    grey = job.image[..., :1]
    assert same(*(job.translate(executor, image=i) for i in (grey, grey.repeat(1, 1, 1, 3))))


@each_keep
def test_strength_moves_from_free_to_faithful(model, executor, keep):
    job = reshape(model, 3).job
    results = (job.translate(executor, keep=keep, strength=s, steps=12) for s in (0, 0.5, 1))
    kept = [likeness(result, job.latent).mean().item() for result in results]
    assert kept == sorted(kept) and kept[-1] > kept[0] + 0.1, kept


def test_the_preview_shows_the_band_the_spectrum_and_the_edges(executor):
    image = torch.zeros(1, 512, 512, 4)
    image[:, 128:384, 128:384] = 1

    def preview(band, **widgets):
        panels, edges = executor.run("FrequencyBandPreview", image=image, band=band, **widgets)
        kept, spectrum = panels[0].split(512, dim=1)
        return kept, (spectrum[..., 0] > spectrum[..., 2])[::8, ::8], edges[0]

    kept, lit, edges = preview("custom", above=0.0, up_to=40.0)
    assert torch.equal(lit, torch.arange(64)[:, None] + torch.arange(64) <= 40)
    assert kept[256, 256].min() > 0.9 and 0.2 < kept[256, 128, 0] < 0.8
    assert edges[256, 126:130].all() and not edges[200:300, 200:300].any()
    kept, lit, _ = preview("style")
    assert lit.sum() == 81 and lit[32, 32]
    assert preview("high")[0].mean().item() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("shape", [(2, 79, 109, 1), (1, 8, 300, 3)])
def test_the_preview_takes_any_picture(executor, shape):
    panels, edges = executor.run("FrequencyBandPreview", image=torch.zeros(shape))
    assert panels.shape == (shape[0], shape[1], 2 * shape[2], 3) and panels.isfinite().all()
    assert edges.shape == shape[:3] and not edges.any()
