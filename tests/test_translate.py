"""The one-node edit: what it returns, what it costs, and its lists and schedules."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from frequency_guided_diffusion.nodes.pipeline import translation
from tests import zoo
from tests.helpers import (
    box,
    disguised,
    distance,
    each_keep,
    photograph,
    same,
    schedule,
    unasked,
    with_image,
)
from tools.host import wired
from tools.host.inprocess import call
from tools.shapes.model import conditioning
from tools.shapes.tasks import pictures
from tools.shapes.vae import real_vae
from tools.shapes.world import LATENT_SCALE, Scene

# isort: split
import comfy.utils


def translate(executor, job, **inputs):
    return executor.run("FrequencyTranslate", **job.translating() | inputs)


@pytest.mark.parametrize("keep", ["structure", "style"])
def test_with_nothing_asked_a_photograph_comes_back(both, keep):
    job = with_image(unasked(both), photograph("chelsea", 128, 96))
    for strength in (0.3, 0.5, 0.9):
        latent, image, _ = job.translate(keep=keep, strength=strength)
        assert distance(latent, job.latent) < 1e-3 and distance(image, job.image) < 1e-3
    assert (
        distance(job.translate(keep=keep, mask=box(20, 60, 30, 90, (96, 128)))[1], job.image) < 1e-3
    )
    assert distance(getattr(wired, keep)(job), job.latent) < 1e-3


def test_wired_injection_is_exact_on_a_transformer_at_any_setting_or_inversion_prompt(flux):
    job = unasked(flux)
    widgets = {"strength": 0.6, "end_percent": 0.6, "mask": box(0, 64, 0, 128), "blocks": "0-2, 5"}
    assert distance(wired.injection(job, **widgets), job.latent) < 1e-3
    described = conditioning(["a yellow circle, sketch"], flux.model)
    trajectory, sampler, sigmas = flux.ddpm(positive=described)
    faint = flux.custom(sampler, sigmas, model=flux.inject(trajectory, strength=0.01))
    assert distance(faint, flux.custom(sampler, sigmas)) < 0.03


def test_an_inversion_reads_at_guidance_1_unless_it_sets_its_own(flux):
    def guided(value):
        return call("FluxGuidance", conditioning=flux.positive, guidance=value)

    default, one, own = (
        flux.ddpm(positive=c)[0].denoised for c in (flux.positive, guided(1.0), guided(3.5))
    )
    assert torch.equal(default, one) and distance(own, one) > 0.05


def test_an_unmentioned_backdrop_keeps_its_colour(job):
    star = pictures([Scene("star", "poster", "orange", 100_009)])
    inputs = {"image": star, "positive": conditioning(["a orange star, poster"]), "vae": real_vae()}
    image = job.translate(**inputs, steps=20, cfg=7.5)[1]
    assert 255 * (image - star)[0, -24:].mean((0, 1)).abs().max() < 10


@pytest.mark.parametrize(
    ("keep", "unet", "flow"),
    [("structure", 39, 11), ("style", 45, 12), ("layout", 52, 16), ("surroundings", 39, 10)],
)
def test_passes_of_a_first_picture_at_the_defaults(job, flux, passes, keep, unet, flow):
    for model, expected in ((replace(job, steps=20), unet), (flux, flow)):
        passes.clear()
        model.translate(keep=keep)
        assert sum(passes) == expected


@each_keep
@pytest.mark.usefixtures("resampled")
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_reading_takes_no_more_passes_than_there_are_steps(flux, passes, keep, steps):
    first = flux.translate(keep=keep, steps=steps)[0]
    with_reading = sum(passes)
    passes.clear()
    assert same(flux.translate(keep=keep, steps=steps)[0], first)
    assert 0 < with_reading - sum(passes) <= steps


@each_keep
@pytest.mark.parametrize("steps", [4, 8])
def test_strength_has_no_dead_zone(both, keep, steps):
    job = with_image(replace(both, steps=steps, cfg=1.0), both.image[:, ::2, ::2])
    results = [job.translate(keep=keep, strength=s)[0] for s in (0, 0.2, 0.5, 0.6, 0.74, 0.9, 1)]
    assert min(distance(a, b) for a, b in pairwise(results)) > 1e-3


@pytest.mark.parametrize("keep", ["structure", "appearance"])
def test_the_source_prompt_is_used_and_the_negative_stands_in(job, keep):
    text = conditioning(["a yellow circle, sketch"])
    described = job.translate(keep=keep, source=text, negative=text)[0]
    assert distance(described, job.translate(keep=keep, negative=text)[0]) > 1e-3
    assert same(described, job.translate(keep=keep, source=None, negative=text)[0])


def test_a_partly_zeroed_negative_and_foreign_sigmas_are_refused(flux):
    with pytest.raises(ValueError, match="source is not connected"):
        flux.translate(
            source=None,
            negative=flux.positive + call("ConditioningZeroOut", conditioning=flux.positive),
        )
    for node in (flux.translate, flux.ddpm):
        with pytest.raises(ValueError, match=r"sigmas begin at 14.6.*BasicScheduler"):
            node(sigmas=torch.tensor([14.6, 3.0, 0.0]))


def test_a_zeroed_negative_is_fine_beside_a_source(flux):
    zeroed = call("ConditioningZeroOut", conditioning=flux.positive)
    assert same(flux.translate(negative=zeroed)[0], flux.translate()[0])


@each_keep
def test_low_sigmas_make_a_light_pass(both, keep):
    light, whole = (
        both.translate(keep=keep, sigmas=schedule(both, steps=4, denoise=d))[0] for d in (0.15, 1.0)
    )
    assert 0 < distance(light, both.latent) < distance(whole, both.latent) * 0.7


def test_style_at_full_strength_takes_a_schedule_that_falls_fast(flux):
    latent, _, _ = flux.translate(keep="style", strength=1.0, sigmas=schedule(flux, "exponential"))
    assert 0 < distance(latent, flux.latent) < 0.5


def test_given_sigmas_are_the_levels_and_a_noisy_end_gets_one_more(flux):
    def visited(sigmas, keep):
        seen, model = [], flux.model.clone()
        model.set_model_sampler_post_cfg_function(
            lambda a: seen.append(a["sigma"].item()) or a["denoised"]
        )
        flux.translate(model=model, sigmas=torch.tensor(sigmas), keep=keep)
        return pytest.approx(sorted({round(s, 3) for s in seen}, reverse=True), abs=1e-3)

    assert visited([0.8, 0.6, 0.4, 0.2, 0], "structure") == [0.8, 0.6, 0.4, 0.2]
    assert visited([1, 0.967, 0.908, 0.767, 0], "surroundings") == [0.967, 0.908, 0.767]
    assert visited([1, 0.967, 0.908, 0.767, 0], "structure") == [0.967, 0.908, 0.767, 0.412]


@pytest.mark.parametrize(
    ("keep", "ratio"), [("structure", 9.0), ("style", 20.0), ("surroundings", 32.0)]
)
def test_a_flow_starts_higher_for_a_new_subject(flux, keep, ratio):
    seen, model = [], flux.model.clone()
    model.set_model_sampler_post_cfg_function(
        lambda a: seen.append(a["sigma"].item()) or a["denoised"]
    )
    flux.translate(model=model, keep=keep, steps=2)
    assert max(seen) == pytest.approx(ratio / (1 + ratio), abs=2e-3)


@pytest.mark.parametrize("keep", ["structure", "contours"])
def test_same_noise_makes_equal_frames_equal(flux, keep):
    frames = flux.image.repeat(2, 1, 1, 1)
    shared, own = (flux.translate(image=frames, keep=keep, same_noise=s)[1] for s in (True, False))
    assert distance(shared[0], shared[1]) < 1e-4 < 1e-2 < distance(own[0], own[1])
    assert distance(own[0], flux.translate(keep=keep)[1][0]) < 1e-3
    assert distance(own[0], flux.translate(keep=keep, seed=1)[1][0]) > 1e-2


def test_a_folder_of_mixed_sizes_with_a_prompt_each(job, executor):
    images = job.image[:, :64, :96], job.image[:, 20:, 40:]
    prompts = job.positive, conditioning(["a red heart"])
    _, results, _ = translate(executor, job, image=images, positive=prompts)
    for image, prompt, result in zip(images, prompts, results, strict=True):
        assert result.shape == image.shape
        assert torch.equal(result, job.translate(image=image, positive=prompt)[1])


def test_one_picture_is_read_once_for_a_list_of_prompts_and_strengths(job, executor, passes):
    prompts = job.positive, conditioning(["a red heart"])
    latents, _, _ = translate(executor, job, positive=prompts, strength=(0.5, 0.3, 0.9))
    assert len(latents) == 3 and sum(passes) == 3 + 3 * 6


def test_one_bar_covers_the_whole_job(both, executor, monkeypatch):
    updates = []
    monkeypatch.setattr(
        comfy.utils, "PROGRESS_BAR_HOOK", lambda *update, **_: updates.append(update)
    )
    translate(executor, both, keep=("structure", "contours", "style"), strength=(0.5, 0.5, 1.0))
    done, totals = zip(*(update[:2] for update in updates), strict=True)
    assert list(done) == sorted(done) and {*totals} == {done[-1]}


def test_a_one_channel_picture_and_alpha(job):
    grey = job.image[..., :1]
    assert torch.equal(*(job.translate(image=i)[1] for i in (grey, grey.repeat(1, 1, 1, 3))))
    rgba = torch.cat([job.image, grey], -1)
    assert torch.equal(job.translate(image=rgba)[1][..., 3:], grey)


@pytest.mark.parametrize("keep", ["structure", "style", "surroundings"])
@pytest.mark.parametrize("cfg", [1.0, 7.5, 30.0])
def test_a_prompt_equal_to_the_source_returns_it_bit_for_bit(both, keep, cfg):
    text, avoided = (conditioning([words], both.model) for words in ("a red star, neon", "blue"))
    guided, image = (
        call("FluxGuidance", conditioning=text, guidance=5.0),
        photograph("coffee", 300, 200),
    )
    prompts = {"source": text, "positive": guided, "negative": avoided}
    _, result, marked = both.translate(
        **prompts, image=image, keep=keep, cfg=cfg, max_megapixels=0.01
    )
    assert torch.equal(result, image) and not marked.any()


@pytest.mark.parametrize("keep", ["structure", "surroundings"])
def test_the_replay_itself_is_exact_under_the_targets_guidance(both, keep, passes):
    text, avoided = (conditioning([words], both.model) for words in ("a red star, neon", "blue"))
    guided = disguised(call("FluxGuidance", conditioning=text, guidance=5.0))
    latent = both.translate(source=text, positive=guided, negative=avoided, keep=keep, cfg=7.5)[0]
    assert passes and distance(latent, both.latent) < 1e-4


def test_a_described_source_costs_a_unet_one_more_pass_a_level(job, flux, passes):
    for model, first, again in ((replace(job, steps=20), 52, 26), (flux, 11, 5)):
        model = replace(model, described=conditioning(["sketch"], model.model))
        for words, expected in (("neon", first), ("poster", again)):
            passes.clear()
            model.translate(positive=conditioning([words], model.model))
            assert sum(passes) == expected


def test_a_controlnet_on_the_targets_prompts_is_left_out_of_the_reading(job, passes):
    job = replace(job, described=conditioning(["sketch"]))
    plain, control = job.translate()[0], {"control_net": zoo.controlnet(), "image": job.image}
    prompts = call("ControlNetApplyAdvanced", positive=job.positive, negative=job.empty, **control)
    passes.clear()
    assert distance(job.translate(positive=prompts[0], negative=prompts[1])[0], plain) > 0.05
    assert sum(passes) == 6


def test_amount_and_detail_sample_nothing_again(flux, passes):
    image = photograph("chelsea", 256, 256)
    inputs = {"image": image, "max_megapixels": 1 / 64}
    _, whole, marked = flux.translate(**inputs)
    passes.clear()
    _, half, half_marked = flux.translate(**inputs, amount=0.5)
    assert distance(half, (image + whole) / 2) < 1e-6 and torch.equal(2 * half_marked, marked)
    assert torch.equal(flux.translate(**inputs, amount=0.0)[1], image)
    flux.translate(**inputs, detail=0.0)
    assert not passes


def test_a_latent_that_barely_moved_keeps_the_sources_bits(flux, monkeypatch):
    for step, moves in ((0.02, False), (0.06, True)):
        monkeypatch.setattr(translation, "sample", lambda *a, step=step: a[3] + step / LATENT_SCALE)
        assert flux.translate(seed=int(moves))[2].any() == moves


@pytest.mark.parametrize("flat", [0.0, 0.6, 1.0])
def test_a_flat_picture_passes_through_a_list_and_a_batch(flux, executor, flat):
    images = flux.image, torch.full_like(flux.image, flat)
    batch = flux.translate(image=torch.cat(images))[1].split(1)
    for edited, left in (batch, translate(executor, flux, image=images)[1]):
        assert torch.equal(left, images[1]) and distance(edited, flux.translate()[1]) < 1e-3


def test_a_job_that_stops_names_the_item_and_goes_on_from_there(flux, executor, passes, remarks):
    def fail(*_):
        if sum(passes) > 11 + 10:
            raise RuntimeError("out of luck")

    network = flux.model.model.diffusion_model
    with (
        network.register_forward_hook(fail),
        pytest.raises(ValueError, match="At item 3 of 4: out"),
    ):
        translate(executor, flux, seed=(0, 1, 2, 3))
    assert remarks == ["Stopped at item 3 of 4."]
    passes.clear()
    assert len(translate(executor, flux, seed=(0, 1, 2, 3))[1]) == 4
    assert sum(passes) == 2 * 10  # the noiseless features serve every seed
