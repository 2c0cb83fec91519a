"""Model families, on the host's architectures with random weights."""

from dataclasses import replace

import pytest
import torch

from frequency_guided_diffusion.frequency.bands import FBSDIFF_BANDS
from frequency_guided_diffusion.nodes.guidance.injection import injected_band
from frequency_guided_diffusion.nodes.host.capture import model_sites
from frequency_guided_diffusion.nodes.host.model import latent_factor
from frequency_guided_diffusion.nodes.pipeline import plan
from frequency_guided_diffusion.nodes.pipeline.profiles import profile_of
from frequency_guided_diffusion.nodes.pipeline.request import Request
from frequency_guided_diffusion.nodes.pipeline.translation import Translation
from tests import zoo
from tests.helpers import (
    assert_acts,
    box,
    disguised,
    distance,
    each_guide,
    randn,
    unasked,
    with_image,
    with_latent,
)
from tools.host import wired
from tools.host.inprocess import call

# isort: split
import comfy.nested_tensor
import comfy.sd

EVERY_MODEL = [*zoo.UNETS, *zoo.FLOWS]
ONE_OF_EACH_KIND = ["SDXL", "zero terminal SNR", "Flux.2", "Qwen-Image", "Chroma Radiance"]


@each_guide
@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_guidance_acts(name, guide):
    assert_acts(guide, zoo.job_for(name))


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_structure_injects_and_returns_an_unchanged_source(name, monkeypatch):
    job = zoo.job_for(name)
    job = with_image(replace(job, cfg=1.0), job.image[:, :64, :96])
    injected = job.translate()[0]
    assert distance(job.translate(positive=disguised(job.empty))[0], job.latent) < 1e-3
    monkeypatch.setattr(
        plan, "injected_band", lambda *given: replace(injected_band(*given), above=1e3)
    )
    assert distance(injected, job.translate()[0]) > 1e-3


def test_an_unknown_transformer_is_refused_by_name_or_takes_the_weaker_route(executor, remarks):
    job = zoo.job_for(zoo.UNKNOWN)
    with pytest.raises(ValueError, match=r"model is AuraFlow.*Band Substitute"):
        wired.injection(job)
    executor.run("FrequencyTranslate", **job.translating())
    assert "AuraFlow" in remarks[0] and "weaker route" in remarks[0]


FEW_LEVELS = pytest.mark.xfail(strict=True, reason="0.036: FlowEdit's step amplifies no change")


@pytest.mark.parametrize("steps", [pytest.param(4, marks=FEW_LEVELS), 8])
def test_the_weaker_route_guides(steps):
    job = zoo.job_for(zoo.UNKNOWN)
    guided, free = (job.translate(steps=steps, strength=s)[0] for s in (0.5, 0.0))
    assert distance(guided, free) > 0.05


@pytest.mark.parametrize(
    ("name", "side"), [("SD1.5", 512), ("SDXL", 1024), ("Flux.2", 1024), ("Qwen-Image", 1328)]
)
@pytest.mark.parametrize("size", [(300, 451), (3000, 2000)])
def test_the_automatic_size_is_the_models_own(name, side, size):
    job = zoo.job_for(name)
    image = torch.zeros(1).expand(1, *size, 3)
    inputs = {"image": image, "max_megapixels": 0.0, "keep": "style", "strength": 0.5}
    height, width = Translation(Request(**job.translating() | inputs)).framing.size
    assert height * width == pytest.approx(side**2, rel=0.04)
    assert height / width == pytest.approx(size[0] / size[1], rel=0.04)
    assert height % 16 == width % 16 == 0


def test_beside_a_reference_of_another_picture_the_area_is_one_megapixel(monkeypatch):
    def stop_at_encoding(pictures):
        raise InterruptedError(f"{pictures.shape[2]}x{pictures.shape[1]}")

    job = zoo.job_for("Qwen-Image")
    monkeypatch.setattr(job.vae, "encode", stop_at_encoding)
    positive = [[t, e | {"reference_latents": [job.latent["samples"]]}] for t, e in job.positive]
    with pytest.raises(InterruptedError, match="1024x1024"):
        job.translate(image=job.image[:, :64, :64], positive=positive, max_megapixels=0.0)


def test_the_native_sizes_of_families_that_share_a_class_or_work_larger():
    small, large = (
        zoo.build(zoo.families.WAN21_T2V, zoo.WAN | {"dim": d, "num_layers": 1}) for d in (1536, 96)
    )
    assert profile_of(small).side ** 2 == pytest.approx(832 * 480, rel=0.01)
    assert profile_of(large).side == 1024
    for name, side in (("Lens", 1440), ("HiDreamO1", 2048), ("NunchakuQwenImage", 1328)):
        large.model.model_config.__class__ = type(name, (zoo.families.WAN21_T2V,), {})
        assert profile_of(large).side == side


@pytest.mark.parametrize(("name", "factor"), [("Flux", 8), ("Flux.2", 16), ("Chroma Radiance", 1)])
def test_thresholds_mean_the_same_picture_detail_at_any_factor_and_patch(name, factor):
    model = zoo.job_for(name).model
    token = factor * model_sites(model).patch
    tokens = injected_band(model_sites(model), factor, 3.0, 384).mask(1024 // token, 1024 // token)
    latent = (
        FBSDIFF_BANDS["high"].at_factor(latent_factor(model)).mask(1024 // factor, 1024 // factor)
    )
    assert ((~tokens[0]).sum(), (~latent[0]).sum()) == (17, 11)


@pytest.mark.parametrize("name", ["SDXL", "Flux"])
def test_the_exact_decoder_acts(name):
    assert_acts(wired.alignment, replace(zoo.job_for(name), steps=2), decoder="exact")


def test_the_exact_decoder_refuses_a_video_vae():
    with pytest.raises(ValueError, match=r"decoder 'exact'.*'linear'"):
        zoo.job_for("Wan").align(decoder="exact")


def test_a_batch_through_a_video_vae_is_so_many_pictures_with_a_mask_each():
    job = zoo.job_for("Qwen-Image")
    image = torch.cat([job.image, job.image.flip(1)])
    masks = torch.cat([box(0, 40, 0, 64, (80, 128)), box(40, 80, 64, 128, (80, 128))])
    latent, pictures, _ = job.translate(image=image, mask=masks, same_noise=True)
    assert latent["samples"].shape == (2, 16, 1, 10, 16)
    alone = job.translate(image=image[1:], mask=masks[1:])[1]
    assert distance(pictures[1:], alone) < 1e-3 < distance(pictures[1], image[1])


@pytest.mark.parametrize("name", ["Wan 2.2 5B", "Cosmos Predict2", "inpainting"])
def test_a_masked_replay_is_exact_where_the_model_would_see_the_mask(name):
    job = unasked(zoo.job_for(name))
    latent = call("SetLatentNoiseMask", samples=job.latent, mask=box(0, 10, 0, 6, (10, 16)))
    assert distance(wired.replay(replace(job, latent=latent)), job.latent) < 1e-4


@pytest.mark.parametrize("guide", [wired.fbsdiff, wired.style])
def test_video_latents_with_a_region_mask(guide):
    job = with_latent(zoo.job_for("Wan"), 2, 16, 3, 6, 8)
    assert_acts(guide, job, mask=randn(2, 48, 64).sigmoid())


@each_guide
@pytest.mark.parametrize("window", [(0.0, 0.01), (0.3, 0.35), (0.99, 1.0)])
def test_a_narrow_window_holds_a_step_of_a_few_step_model(job, guide, window):
    guide = guide if guide is not wired.style else style_from_noise
    assert_acts(guide, replace(job, cfg=1.0), start_percent=window[0], end_percent=window[1])


def style_from_noise(job, **widgets):
    """A replay starts on the source, where the first step's substitution has nothing to change."""
    euler = call("KSamplerSelect", sampler_name="euler")
    trajectory, _, sigmas = job.ddpm()
    return job.custom(
        call("LowFreqAdaINSampler", trajectory=trajectory, sampler=euler, **widgets), sigmas
    )


@each_guide
def test_a_lora_and_the_guidance_both_act(job, guide):
    key = "lora_unet_output_blocks_3_1_transformer_blocks_0_attn1_to_v"
    lora = {
        f"{key}.lora_up.weight": randn(128, 4) / 8,
        f"{key}.lora_down.weight": randn(4, 128) / 8,
    }
    patched = replace(job, model=comfy.sd.load_lora_for_models(job.model, None, lora, 1.0, 0.0)[0])
    assert distance(assert_acts(guide, patched), guide(job)) > 1e-3


@each_guide
def test_an_inpainting_unet_with_its_mask(guide):
    job, mask = zoo.job_for("inpainting"), torch.zeros(1, 80, 128)
    mask[..., 64:] = 1
    prompts = {"positive": job.positive, "negative": job.empty, "noise_mask": True}
    positive, empty, latent = call(
        "InpaintModelConditioning", pixels=job.image, vae=job.vae, mask=mask, **prompts
    )
    result = assert_acts(guide, replace(job, positive=positive, empty=empty, latent=latent))
    assert distance(result["samples"][..., :8], latent["samples"][..., :8]) < 1e-4


@pytest.mark.parametrize(
    ("source", "target", "problem"),
    [
        ("SD1.5", "SDXL", "SD15 latents"),
        ("SDXL", "zero terminal SNR", "noise schedule"),
        ("SD3", "Flux", "SD3 latents"),
    ],
)
def test_a_trajectory_of_another_model_is_refused(source, target, problem):
    (trajectory, sampler, sigmas), job = zoo.job_for(source).ddpm(), zoo.job_for(target)
    for use in (lambda: job.substitute(trajectory), lambda: job.custom(sampler, sigmas)):
        with pytest.raises(ValueError, match=f"trajectory.*{problem}.*Invert the picture again"):
            use()


def test_a_model_without_noise_is_refused(job):
    with pytest.raises(ValueError, match="model maps pictures to pictures"):
        job.ddim(model=call("ModelSamplingDiscrete", model=job.model, sampling="img_to_img"))


def test_nested_latents_are_refused(job):
    nested = comfy.nested_tensor.NestedTensor([job.latent["samples"], randn(1, 8, 20)])
    with pytest.raises(ValueError, match="latent holds audio or several streams"):
        job.ddim(latent={"samples": nested})
