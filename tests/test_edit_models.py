"""Instruction-edit models, wired as the host's templates wire them."""

from dataclasses import replace

import pytest
import torch

from frequency_guided_diffusion.frequency import storage
from frequency_guided_diffusion.frequency.frame import Box, resized
from frequency_guided_diffusion.nodes.pipeline.references import source_reference
from tests import zoo
from tests.helpers import box, changed, disguised, distance, near, photograph, with_references
from tools.host.inprocess import call
from tools.scenes import tasks
from tools.scenes.measures import psnr
from tools.scenes.model import conditioning
from tools.shapes.vae import caching_vae, thrifty_vae


@pytest.fixture
def editor():
    """Asked for night. Its automatic size is its reference's."""
    job = tasks.restyle(1, styles=["night"]).editing()
    return replace(job, vae=thrifty_vae(), megapixels=0.0)


@pytest.fixture
def seen(editor):
    """For each pass: the latent's size, the references and their method."""
    calls = []

    def record(_, args, kwargs):
        calls.append((args[0].shape[2:], kwargs["ref_latents"], kwargs.get("ref_latents_method")))

    with editor.model.model.diffusion_model.register_forward_pre_hook(record, with_kwargs=True):
        yield calls


@pytest.mark.parametrize("keep", ["structure", "surroundings"])
def test_it_is_read_under_the_references_and_their_method_in_ten_passes(editor, seen, keep):
    other = editor.vae.encode(photograph("chelsea", 128, 128))
    references = other, editor.latent["samples"]
    method = {"reference_latents_method": "index"}
    for words, passes in (("night", 10), ("sepia", 5)):
        seen.clear()
        editor.translate(
            positive=with_references(conditioning([words]), *references, **method), keep=keep
        )
        assert len(seen) == passes
        for _, given, how in seen:
            assert (
                how == "index"
                and distance(torch.cat(given), 0.18215 * torch.cat(references)) < 1e-5
            )


def test_it_works_at_the_size_of_the_reference_that_is_the_source(editor, seen):
    """That one is cropped a little, as Kontext's scaling crops it."""
    image = photograph("coffee", 600, 400)
    own = editor.vae.encode(resized(image[:, :, 14:585], (112, 160)))
    other = editor.vae.encode(photograph("chelsea", 96, 64))
    positive = with_references(conditioning(["night"]), other, own)
    assert editor.translate(image=image, positive=positive)[1].shape == image.shape
    lined_up = 0.18215 * editor.vae.encode(resized(image, (112, 160)))
    assert all(size == (14, 20) and distance(given[1], lined_up) < 1e-5 for size, given, _ in seen)


@pytest.mark.parametrize("mask", [None, box(40, 90, 40, 90)], ids=["whole", "masked"])
def test_a_mark_drawn_on_the_reference_reaches_the_model(editor, seen, mask):
    image, outline = photograph("chelsea", 128, 128), box(40, 90, 40, 90) - box(42, 88, 42, 88)
    marked = editor.vae.encode(image.lerp(torch.tensor([1.0, 0, 0]), outline[..., None]))
    editor.translate(
        image=image, mask=mask, positive=with_references(conditioning(["night"]), marked)
    )
    assert len(seen) == 10 and all(
        distance(given[0], 0.18215 * marked) < 1e-5 for _, given, _ in seen
    )


@pytest.mark.parametrize("scaling", ["nearest-exact", "area", "lanczos"])
def test_the_hosts_scaling_is_no_mark(editor, scaling):
    image = photograph("astronaut", 512, 512)
    scaled = call(
        "ImageScale", image=image, upscale_method=scaling, width=128, height=128, crop="center"
    )
    positive = with_references(editor.empty, editor.vae.encode(scaled))
    assert not source_reference(editor.model, editor.vae, image, positive).marked


def test_a_reference_of_another_picture_stays_as_it_is(editor, seen):
    other = editor.vae.encode(photograph("astronaut", 96, 96).flip(1))
    editor.translate(positive=with_references(conditioning(["night"]), other))
    assert len(seen) == 11
    assert all(
        size == (16, 16) and distance(given[0], 0.18215 * other) < 1e-5 for size, given, _ in seen
    )


def test_under_a_mask_the_reference_is_the_crop(editor, seen):
    mask = box(100, 180, 200, 280, (384, 384))
    result = editor.translate(mask=mask, vae=caching_vae())[1]
    crop = 0.18215 * editor.vae.encode(Box(76, 176, 128, 128).of(editor.image))
    assert all(distance(given[0], crop) < 1e-5 for _, given, _ in seen)
    assert changed(result, editor.image)[mask > 0].float().mean() > 0.9
    assert not changed(result, editor.image)[~near(mask, 4)].any()


@pytest.mark.parametrize("name", ["Flux", "Flux.2", "Qwen-Image"])
def test_an_instruction_equal_to_the_source_prompt_changes_nothing_under_cfg(name):
    job = zoo.job_for(name)
    reference = call("VAEEncode", pixels=job.image, vae=job.vae)["samples"]
    positive, negative = (
        with_references(c, reference) for c in (disguised(job.positive), job.empty)
    )
    prompts = {"positive": positive, "negative": negative, "source": job.positive}
    assert torch.equal(job.translate(**prompts, keep="surroundings")[1], job.image)
    assert distance(job.translate(**prompts | {"source": job.empty})[1], job.image) > 1e-3


def test_a_wired_replay_refuses_references_that_the_inversion_lacked(editor, tmp_path):
    trajectory, sampler, sigmas = editor.ddpm()
    with pytest.raises(ValueError, match="positive has reference latents, but DDPM Inversion"):
        editor.custom(sampler, sigmas)
    (tmp_path / "saved").write_bytes(storage.serialise(trajectory))
    assert storage.load(tmp_path / "saved").references == 0
    referred = with_references(editor.empty, editor.latent["samples"])
    assert editor.custom(*editor.ddpm(positive=referred)[1:])["samples"].isfinite().all()


def test_a_transformer_is_asked_about_one_level_at_a_time(flux, passes):
    """A flow map takes the target of its whole batch from the first level."""
    flux.ddpm()
    assert passes == [1] * flux.steps


def test_recolouring_and_tones_at_three_times_the_working_size():
    for task, least in ((tasks.recolour(8), 27), (tasks.restyle(6, styles=tasks.TONES), 31)):
        assert psnr(task.editing().translate(keep="surroundings")[1], task.answers).mean() >= least
