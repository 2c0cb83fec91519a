"""Samplers, schedules, guiders and conditioning."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import assert_acts, distance, each_guide, everything, same, schedule, select
from tools.host import wired
from tools.host.inprocess import call
from tools.shapes.model import conditioning, shapes_model

# isort: split
import comfy.samplers

REFUSED = ("dpm_fast", "dpm_adaptive")


def corner(job):
    """A quarter of the picture at CFG 1, for the long lists."""
    latent = {"samples": job.latent["samples"][..., :8, :8]}
    return replace(job, image=job.image[:, :64, :64], latent=latent, cfg=1.0)


@pytest.fixture(scope="module", params=["eps", "flow"])
def either(request):
    return shapes_model(request.param, torch.float32)


@pytest.mark.parametrize("name", [n for n in comfy.samplers.SAMPLER_NAMES if n not in REFUSED])
def test_every_sampler_keeps_the_substituted_band(job, either, name):
    job = replace(corner(job), model=either, steps=6)
    guided = job.substitute(job.ddpm()[0], end_percent=1.0)
    result = job.ksampler(model=guided, sampler_name=name)
    assert distance(result, job.latent) < distance(job.ksampler(sampler_name=name), job.latent) / 2


@pytest.mark.parametrize(
    "name", ["heun", "dpm_2", "dpmpp_sde", "euler_cfg_pp", "uni_pc", "dpm_fast"]
)
def test_each_kind_of_sampler_takes_injection_and_alignment(job, name):
    job = replace(corner(job), steps=3)
    injected = job.inject(job.ddpm()[0])
    models = (job.model, injected, job.align(model=injected))
    free, first, both = (job.ksampler(model=m, sampler_name=name) for m in models)
    assert 1e-3 < distance(first, free) < 10
    assert 1e-3 < distance(both, first) < 10


@pytest.mark.parametrize("name", REFUSED)
def test_samplers_that_would_lose_the_edit_are_refused_up_front(job, passes, name):
    trajectory = job.ddpm()[0]
    passes.clear()
    with pytest.raises(ValueError, match=f"sampler {name} .*euler"):
        job.ksampler(model=job.substitute(trajectory), sampler_name=name)
    with pytest.raises(ValueError, match=f"sampler {name} "):
        call("LowFreqAdaINSampler", trajectory=trajectory, sampler=select(name))
    assert not passes


@pytest.mark.parametrize("scheduler", comfy.samplers.SCHEDULER_NAMES)
def test_every_scheduler(job, either, scheduler):
    job = replace(job, model=either, positive=job.empty, cfg=1.0)
    trajectory, sampler, sigmas = job.ddpm(scheduler=scheduler)
    assert distance(job.custom(sampler, sigmas), job.latent) < 1e-4
    # With every frequency substituted at every step, nothing is left of the seed.
    guided = job.substitute(trajectory, band="custom", above=0, up_to=128, end_percent=1.0)
    results = (job.ksampler(model=guided, scheduler=scheduler, steps=5, seed=s) for s in (0, 1))
    assert distance(*results) < 1e-4


@pytest.mark.parametrize("split", [1, 3])
def test_two_ksampler_stages_equal_one(job, either, split):
    job = replace(job, model=either)
    trajectory = job.ddim()
    model = job.substitute(trajectory, model=job.align(model=job.inject(trajectory)))

    def stage(latent, **widgets):
        inputs = job.sampling() | {"model": model, "latent_image": latent, "steps": job.steps}
        return call(
            "KSamplerAdvanced", sampler_name="euler", scheduler="simple", **inputs, **widgets
        )

    first = stage(
        job.latent, add_noise="enable", end_at_step=split, return_with_leftover_noise="enable"
    )
    second = stage(
        first, add_noise="disable", start_at_step=split, return_with_leftover_noise="disable"
    )
    assert distance(second, job.ksampler(model=model)) < 1e-4


@pytest.mark.parametrize(
    "extras", [{}, {"noise_mask": torch.ones(16, 16).tril()}], ids=["whole", "masked"]
)
def test_a_split_replay_equals_the_whole(job, either, extras):
    job = replace(job, model=either, latent=job.latent | extras)
    sampler, sigmas, model = everything(job)
    high, low = call("SplitSigmas", sigmas=sigmas, step=2)
    first = job.custom(sampler, high, model=model)
    second = job.custom(sampler, low, model=model, latent_image=first, add_noise=False)
    assert distance(second, job.custom(sampler, sigmas, model=model)) < 1e-4


@pytest.mark.parametrize("add_noise", [True, False])
def test_replay_may_start_late_and_skip_levels(job, add_noise):
    _, sampler, sigmas = job.ddpm(positive=job.positive, steps=8)
    assert (
        distance(job.custom(sampler, sigmas[2::2], cfg=1.0, add_noise=add_noise), job.latent) < 1e-4
    )


def test_an_sde_samplers_nudged_first_sigma_still_counts(job):
    job = replace(
        job, model=call("ModelSamplingSD3", model=shapes_model("flow"), shift=1.0), steps=1
    )
    models = (job.substitute(job.ddpm()[0]), job.model)
    assert distance(*(job.ksampler(model=m, sampler_name="dpmpp_2m_sde") for m in models)) > 1e-3


def test_less_denoise_keeps_more(job):
    late, early = (job.custom(*job.ddpm(denoise=d)[1:]) for d in (0.3, 1.0))
    assert distance(late, job.latent) < distance(early, job.latent)


def test_the_sigmas_input_replaces_the_widgets(job):
    given = schedule(job, "karras", steps=5)
    assert torch.equal(job.ddpm(sigmas=given)[2], given)


def test_replay_refuses_what_it_cannot_replay(job):
    _, sampler, sigmas = job.ddpm()
    for wrong in (schedule(job, "karras"), sigmas[:-1].flip(0)):
        with pytest.raises(ValueError, match="sigmas are not the falling levels"):
            job.custom(sampler, wrong)
    for wrong in (sigmas.flip(0), sigmas[:-1], sigmas * torch.nan, sigmas * 0):
        with pytest.raises(ValueError, match="sigmas must fall to 0"):
            job.ddpm(sigmas=wrong)


def test_a_window_that_denoise_skips_is_refused(job):
    model = job.substitute(job.ddim())
    assert distance(*(job.ksampler(model=m, denoise=0.7) for m in (model, job.model))) > 1e-3
    with pytest.raises(ValueError, match=r"covers no step.*Raise end_percent or denoise"):
        job.ksampler(model=model, denoise=0.3)


@pytest.mark.parametrize("guider", ["BasicGuider", "CFGGuider", "DualCFGGuider", "PerpNegGuider"])
def test_any_guider(job, guider):
    prompts = {"positive": job.positive, "negative": job.empty}
    inputs = {
        "BasicGuider": {"conditioning": job.positive},
        "CFGGuider": prompts,
        "DualCFGGuider": {
            "cond1": job.positive,
            "cond2": job.empty,
            "negative": job.empty,
            "style": "regular",
        },
        "PerpNegGuider": prompts | {"empty_conditioning": conditioning(["red"])},
    }[guider]
    trajectory, sampler, sigmas = job.ddpm()
    rest = {
        "noise": call("RandomNoise"),
        "sampler": sampler,
        "sigmas": sigmas,
        "latent_image": job.latent,
    }
    free, *guided = (
        call("SamplerCustomAdvanced", guider=call(guider, model=model, **inputs), **rest)[0]
        for model in (job.model, job.substitute(trajectory), job.inject(trajectory), job.align())
    )
    assert all(1e-3 < distance(result, free) < 10 for result in guided)


@each_guide
def test_cfg_1_and_just_above_nearly_agree(job, guide):
    assert distance(guide(replace(job, cfg=1.0)), guide(replace(job, cfg=1.0001))) < 1e-3


@each_guide
def test_split_passes_agree_with_batched_ones(job, guide, passes, monkeypatch):
    batched = guide(job)
    assert max(passes) > 1
    passes.clear()
    monkeypatch.setattr(job.model.model, "memory_usage_factor", 1e9)  # no memory seems enough
    assert distance(guide(job), batched) < 1e-4
    assert max(passes) == 1


@each_guide
@pytest.mark.parametrize("kind", ["long", "combined", "area", "timed"])
def test_unusual_conditioning_on_both_sides(job, guide, kind):
    def extend(base):
        extra = conditioning(["purple"])
        if kind == "long":
            return call("ConditioningConcat", conditioning_to=base, conditioning_from=extra)
        if kind == "area":
            extra = call("ConditioningSetArea", conditioning=extra, x=32, y=16)
        if kind == "timed":
            extra = call("ConditioningSetTimestepRange", conditioning=extra, start=0.4)
        return call("ConditioningCombine", conditioning_1=base, conditioning_2=extra)

    job = replace(job, positive=extend(job.positive), empty=extend(job.empty))
    assert_acts(guide, job)
    assert distance(wired.replay(replace(job, positive=job.empty, cfg=1.0)), job.latent) < 1e-4


@each_guide
def test_strength_0_changes_nothing_and_more_changes_more(job, guide):
    plain = job.ksampler() if guide is wired.fbsdiff else wired.replay(job)
    assert same(guide(job, strength=0.0), plain)
    assert 0 < distance(guide(job, strength=0.1), plain) < distance(guide(job), plain)
