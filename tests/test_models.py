"""Model families, on the host's architectures with random weights."""

from dataclasses import replace

import pytest
import torch

from frequency_guided_diffusion.nodes.host.unet import default_blocks
from tests import zoo
from tests.helpers import GUIDES, assert_acts, distance, each_guide, randn, with_latent
from tools.host import wired
from tools.host.inprocess import call

# isort: split
import comfy.nested_tensor
import comfy.sd

EVERY_MODEL = [*zoo.UNETS, *zoo.FLOWS]


@pytest.mark.parametrize(
    ("name", "guide"),
    [(n, g) for n in EVERY_MODEL for g in GUIDES if n in zoo.UNETS or g != "injection"],
)
def test_guidance_acts(name, guide):
    assert_acts(GUIDES[guide], zoo.job_for(name))


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_replay_returns_the_source(name):
    job = zoo.job_for(name)
    assert distance(wired.replay(replace(job, positive=job.empty, cfg=1.0)), job.latent) < 1e-4


@pytest.mark.parametrize("name", ["SDXL", *zoo.FLOWS])
def test_translate_keeps_structure_with_or_without_a_unet(name, executor):
    job = zoo.job_for(name)
    assert_acts(lambda job, **widgets: job.translate(executor, **widgets), job)


@pytest.mark.parametrize("name", zoo.FLOWS)
def test_injection_refuses_a_transformer(name):
    with pytest.raises(ValueError, match=r"model has no UNet.*Band Substitute"):
        wired.injection(zoo.job_for(name))


@pytest.mark.parametrize(
    ("name", "blocks"), [("SD1.5", [3, 4]), ("SD2.1", [3, 4]), ("SDXL", [0, 1])]
)
def test_default_blocks(name, blocks):
    assert default_blocks(zoo.job_for(name).model) == blocks


@pytest.mark.parametrize("name", ["SDXL", "Flux"])
def test_the_exact_decoder_acts(name):
    assert_acts(wired.alignment, replace(zoo.job_for(name), steps=2), decoder="exact")


def test_a_video_vae_is_refused_where_it_would_go_wrong(executor):
    job = zoo.job_for("Wan")
    with pytest.raises(ValueError, match=r"decoder 'exact'.*'linear'"):
        job.align(decoder="exact")
    with pytest.raises(ValueError, match="image holds 2 pictures"):
        job.translate(executor, image=job.image.repeat(2, 1, 1, 1))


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
