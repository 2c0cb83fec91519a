"""Sizes, batches and masks, as people really bring them."""

from dataclasses import replace

import pytest
import torch

from frequency_guided_diffusion.frequency.masks import on_latent
from tests.helpers import (
    assert_acts,
    distance,
    each_guide,
    randn,
    same,
    select,
    with_image,
    with_latent,
)
from tools.host import wired
from tools.host.inprocess import BASE, call
from tools.shapes.tasks import restyle
from tools.sheet import to_picture

# isort: split
import comfy.sample


def right_half(height=128, width=128):
    mask = torch.zeros(1, height, width)
    mask[..., width // 2 :] = 1
    return mask


@each_guide
@pytest.mark.parametrize("size", [(9, 13), (8, 64), (1, 3)])
def test_any_latent_size(job, guide, size):
    job = with_latent(replace(job, steps=2, cfg=1.0), 1, 4, *size)
    assert_acts(guide, job)


def test_a_picture_and_its_mask_are_cropped_as_the_vae_crops(job):
    whole, mask = randn(1, 79, 109, 3).sigmoid(), randn(1, 79, 109, seed=1).sigmoid()
    uneven, even = (with_image(job, image) for image in (whole, whole[:, 3:75, 2:106]))
    assert distance(uneven.latent, even.latent) < 1e-5
    uneven = replace(uneven, latent=even.latent)
    assert same(
        wired.structure(uneven, mask=mask), wired.structure(even, mask=mask[:, 3:75, 2:106])
    )


def test_a_mask_of_another_size_is_stretched():
    for size in ((50, 300), (4, 4), (512, 512)):
        assert torch.equal(on_latent(right_half(*size), (16, 16)).round(), right_half(16, 16))


def test_alpha_is_ignored_and_grey_is_its_own_luma(job):
    rgba = torch.cat([job.image, randn(1, 128, 128, 1).sigmoid()], dim=-1)
    assert same(wired.alignment(job, image=rgba), wired.alignment(job))
    grey = job.image[..., :1]
    assert (
        distance(*(wired.alignment(job, image=i) for i in (grey, grey.expand(-1, -1, -1, 3))))
        < 1e-4
    )


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_flat_colour(job, level):
    job = with_image(job, torch.full((1, 64, 64, 3), level))
    for guide in (wired.fbsdiff, wired.style, wired.injection):
        assert_acts(guide, job)
    for edges in ("magnitude", "positive"):
        with pytest.raises(ValueError, match="image is one flat colour"):
            job.align(edges=edges)


def test_a_reference_of_another_size_is_refused_with_both_sizes(job):
    trajectory, sampler, sigmas = job.ddpm()
    canvas = call("EmptyLatentImage", width=192, height=96)
    for model in (job.substitute(trajectory), job.inject(trajectory), job.align()):
        with pytest.raises(
            ValueError,
            match=r"(trajectory|image) gives latents of 16x16x4.*24x12x4.*detailer or an upscaler",
        ):
            job.ksampler(model=model, latent_image=canvas)
    with pytest.raises(ValueError, match=r"16x16x4.*24x12x4"):
        job.custom(sampler, sigmas, latent_image=canvas)


@each_guide
def test_an_item_does_not_depend_on_its_neighbours(job, guide):
    three = replace(restyle(job.model, 3).job, steps=job.steps, cfg=job.cfg)
    masks = torch.cat([right_half(), right_half().mT, 1 - right_half()])
    together = guide(three, mask=masks)["samples"]
    for i in (1, 2):
        latent = call("LatentFromBatch", samples=three.latent, batch_index=i)
        alone = replace(
            three, image=three.image[[i]], latent=latent, positive=[[three.positive[0][0][[i]], {}]]
        )
        assert distance(guide(alone, mask=masks[[i]]), together[[i]]) < 1e-3


def test_one_reference_serves_many_seeds(job):
    trajectory, sampler, sigmas = job.ddpm()
    model = job.substitute(trajectory, model=job.align(model=job.inject(trajectory)), band="high")
    three = call("RepeatLatentBatch", samples=job.latent, amount=3)
    results = job.ksampler(model=model, latent_image=three)["samples"]
    assert (
        distance(results[:1], job.ksampler(model=model)) < 1e-3 < distance(results[1], results[2])
    )
    with pytest.raises(ValueError, match="Repeat Latent Batch before DDPM Inversion"):
        job.custom(sampler, sigmas, latent_image=three)
    varied = wired.structure(replace(job, latent=three))["samples"]
    assert distance(varied[0], varied[1]) > 1e-2


def test_batches_that_do_not_pair_up_are_refused(job):
    two, three = (call("RepeatLatentBatch", samples=job.latent, amount=n) for n in (2, 3))
    with pytest.raises(ValueError, match="trajectory holds 2 pictures but the latent holds 3"):
        job.ksampler(model=job.substitute(job.ddim(latent=two, steps=2)), latent_image=three)
    with pytest.raises(ValueError, match="mask holds 2 pictures but the latent holds 1"):
        wired.alignment(job, mask=right_half().repeat(2, 1, 1))


@each_guide
def test_a_noise_mask_keeps_the_protected_area(job, guide):
    job = replace(job, latent=call("SetLatentNoiseMask", samples=job.latent, mask=right_half()))
    result, source = assert_acts(guide, job)["samples"], job.latent["samples"]
    assert distance(result[..., :8], source[..., :8]) < 1e-5
    assert distance(result[..., 8:], source[..., 8:]) > 0.05


@pytest.mark.parametrize("differential", [False, True])
def test_replay_is_exact_under_a_soft_noise_mask(job, differential):
    latent = call("SetLatentNoiseMask", samples=job.latent, mask=randn(1, 16, 16).sigmoid())
    model = call("DifferentialDiffusion", model=job.model) if differential else job.model
    unchanged = replace(job, model=model, latent=latent, positive=job.empty, cfg=1.0)
    assert distance(wired.replay(unchanged), job.latent) < 1e-4


def test_under_differential_diffusion_a_replay_frees_grey_paint_late_but_wholly(flux):
    """Paint of 0.4 is off for the first of these two steps, and on for the second."""
    _, sampler, sigmas = flux.ddpm(sigmas=torch.tensor([0.9, 0.3, 0.0]))
    latent = call("SetLatentNoiseMask", samples=flux.latent, mask=torch.full((1, 16, 16), 0.4))
    model = call("DifferentialDiffusion", model=flux.model)
    late = flux.custom(sampler, sigmas, model=model, latent_image=latent)
    assert distance(late, flux.custom(sampler, sigmas[1:])) < 1e-4


@pytest.mark.parametrize("kind", ["band", "style"])
def test_a_latent_guide_edits_only_within_the_noise_mask(flux, kind):
    def first_state(strength):
        """What the sampler holds at its first step, before the host covers the protected area."""
        seen, model, sampler = [], flux.model, select("euler")
        if kind == "band":
            model = flux.substitute(trajectory, strength=strength)
        else:
            inputs = {"trajectory": trajectory, "sampler": sampler, "strength": strength}
            sampler = call("LowFreqAdaINSampler", **inputs)
        prompts, source = (flux.positive, flux.empty), flux.latent["samples"]
        comfy.sample.sample_custom(
            *(model, randn(*source.shape), 1.0, sampler, torch.tensor([0.9, 0]), *prompts, source),
            noise_mask=right_half(16, 16),
            callback=lambda step, denoised, x, steps: seen.append(x.clone()),
            disable_pbar=True,
        )
        return seen[0]

    trajectory = flux.ddpm(steps=2)[0]
    guided, free = first_state(1.0), first_state(0.0)
    assert torch.equal(guided[..., :8], free[..., :8])
    assert distance(guided[..., 8:], free[..., 8:]) > 0.05


@each_guide
def test_a_region_mask_is_a_strength_for_each_place(job, guide):
    assert (
        distance(guide(job, mask=torch.full((1, 128, 128), 0.5)), guide(job, strength=0.5)) < 1e-5
    )
    free = guide(job, strength=0.0)["samples"]
    right, left = (
        (guide(job, mask=m)["samples"] - free).square() for m in (right_half(), 1 - right_half())
    )
    assert right[..., 8:].sum() / right.sum() > left[..., 8:].sum() / left.sum()


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "LA"])
def test_the_mask_of_an_opaque_picture_is_refused_as_blank(job, passes, mode):
    to_picture(job.image[0]).convert(mode).save(BASE / "input/opaque.png")
    mask = call("LoadImage", image="opaque.png")[1]
    for node in (job.translate, job.align):
        with pytest.raises(ValueError, match=r"mask is blank.*Paint an area.*disconnect mask"):
            node(mask=mask)
    assert not passes


def test_a_blank_region_in_a_batch_is_not_guided(job):
    two = replace(job, latent=call("RepeatLatentBatch", samples=job.latent, amount=2))
    masks = torch.cat([right_half(), torch.zeros(1, 128, 128)])
    guided, free = (x["samples"] for x in (wired.style(two, mask=masks), wired.replay(two)))
    assert distance(guided[1], free[1]) < 1e-4 < 1e-2 < distance(guided[0], free[0])


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "1"])
def test_files_of_any_mode_are_translated_whole(job, mode):
    to_picture(job.image[0, 16:112, 16:112]).convert(mode).save(BASE / "input/mode.tiff")
    image, mask = call("LoadImage", image="mode.tiff")
    loaded, clean = (job.translate(image=image, alpha=m, steps=2)[1] for m in (mask, None))
    assert distance(loaded[..., :3], clean) < 1e-5 and distance(clean, image) > 0.05
    assert (loaded[..., 3] == 1).all()
