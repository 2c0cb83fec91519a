"""Popular packs, each played by a few lines that behave as it does, and the host's step caches."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import distance, each_keep, randn, same, schedule, select, unasked
from tools.host import wired
from tools.host.inprocess import NEWER_HOST, call
from tools.shapes.model import conditioning

# isort: split
from comfy.patcher_extension import WrappersMP
from comfy.samplers import KSAMPLER


def copying(sampler):
    """RES4LYF keeps its state in float64, and hands the model a copy."""

    def sample(model, x, sigmas, **options):
        def rounded(x, sigma, **extra_args):
            return model(x.float(), sigma.float(), **extra_args).double()

        rounded.inner_model = model.inner_model
        return sampler.sampler_function(rounded, x.double(), sigmas, **options).float()

    return KSAMPLER(sample, sampler.extra_options)


def bending(sampler, factor):
    """Detail Daemon wraps a sampler, and its plain function hands the model another sigma."""

    def sample(model, x, sigmas, *, wrapped, **options):
        def bent(x, sigma, **extra_args):
            return model(x, sigma * factor, **extra_args)

        bent.inner_model, bent.sigmas = model.inner_model, model.sigmas
        return wrapped.sampler_function(bent, x, sigmas, **options, **wrapped.extra_options)

    return KSAMPLER(sample, {"wrapped": sampler})


def latent_guides(job, trajectory):
    def style(sampler):
        styled = call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler)
        return job.custom(styled, schedule(job))

    return style, lambda sampler: job.custom(
        sampler, schedule(job), model=job.substitute(trajectory)
    )


@pytest.mark.parametrize(
    ("name", "error"), [("euler", 1e-3), ("heun", 0.1), ("euler_ancestral", 0.15)]
)
def test_a_sampler_that_shows_only_copies_is_guided_as_if_it_did_not(both, name, error):
    job = replace(both, steps=8)
    noise = {"noise_sampler": lambda sigma, _: randn(1, 4, 16, 16, seed=int(1000 * sigma))}
    sampler = KSAMPLER(select(name).sampler_function, noise if "ancestral" in name else {})
    for guided in latent_guides(job, job.ddim()):
        assert distance(guided(copying(sampler)), guided(sampler)) < error


def test_a_copying_sampler_hands_its_edits_on_to_a_second_stage(job):
    model, euler = job.substitute(job.ddim()), select("euler")
    high = schedule(job)[:3]
    assert distance(*(job.custom(s, high, model=model) for s in (copying(euler), euler))) < 1e-3


def test_a_sampler_that_bends_sigma_is_guided_at_every_step(job):
    trajectory, euler = job.ddpm()[0], select("euler")
    model = job.substitute(trajectory, band="custom", above=0, up_to=128, end_percent=1.0)
    seen = []
    model.set_model_sampler_post_cfg_function(
        lambda a: seen.append(a["input"].clone()) or a["denoised"]
    )
    job.custom(bending(euler, 0.8), schedule(job), model=model)
    assert (
        distance(torch.stack(seen), torch.stack([trajectory.at(s) for s in trajectory.sigmas]))
        < 1e-5
    )


def test_bending_around_our_samplers(job):
    job = replace(job, steps=8)
    trajectory, sampler, sigmas = job.ddpm()
    styled = call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler)
    model = job.align(model=job.inject(trajectory))
    straight = job.custom(styled, sigmas, model=model)
    assert same(job.custom(bending(styled, 1.0), sigmas, model=model), straight)
    assert 1e-3 < distance(job.custom(bending(styled, 0.95), sigmas, model=model), straight) < 0.3
    first = job.custom(styled, sigmas[:4], model=model)
    second = job.custom(
        bending(styled, 1.0), sigmas[3:], model=model, latent_image=first, add_noise=False
    )
    assert distance(second, straight) < 1e-4


def test_a_sampler_that_keeps_to_no_schedule_is_not_passed_over_in_silence(job):
    hidden = bending(select("euler"), 0.9)
    sampler = KSAMPLER(lambda *a, **k: hidden.sampler_function(*a, **k, **hidden.extra_options))
    with pytest.raises(ValueError, match="This sampler picks its own noise levels"):
        job.custom(sampler, schedule(job), model=job.substitute(job.ddim()))


@pytest.fixture(params=["EasyCache", "LazyCache"])
def cached(request):
    """Set to skip every pass that it can."""
    widgets = {"reuse_threshold": 3.0, "start_percent": 0.0, "end_percent": 1.0}
    return lambda job: replace(job, model=call(request.param, model=job.model, **widgets))


@each_keep
def test_a_step_cache_upstream_of_translate(flux, cached, keep):
    plain = flux.translate(keep=keep)[0]
    result = cached(flux).translate(keep=keep)[0]
    if keep in ("structure", "style", "surroundings"):
        assert distance(result, plain) < 1e-4
    else:
        assert distance(result, plain) > 1e-3
        assert distance(result, cached(flux).translate(keep=keep, strength=0.0)[0]) > 0.05


def test_a_step_cache_upstream_of_the_wired_nodes(job, cached):
    assert torch.equal(cached(job).ddim().noises, job.ddim().noises)
    assert distance(wired.structure(cached(job)), wired.structure(job)) < 1e-4


def test_a_scheduled_clip_lora_leaves_the_replay_exact(job):
    [(early, _)], [(late, _)] = conditioning(["red"]), conditioning(["neon"])
    prompt = [
        [early, {"clip_start_percent": 0.0, "clip_end_percent": 0.4}],
        [late, {"clip_start_percent": 0.4, "clip_end_percent": 1.0}],
    ]
    assert (
        distance(wired.structure(replace(job, positive=prompt, empty=prompt, cfg=1.0)), job.latent)
        < 1e-4
    )


@pytest.fixture
def clip(job):
    """Three frames as a batch, and a model that sees two at a time."""
    windows = {"context_length": 2, "context_overlap": 0, "context_schedule": "standard_static"}
    model = call("ContextWindowsManual", model=job.model, fuse_method="pyramid", dim=0, **windows)
    latent = call("RepeatLatentBatch", samples=job.latent, amount=3)
    return replace(job, model=model, image=job.image.repeat(3, 1, 1, 1), latent=latent)


def test_injection_refuses_context_windows(job, clip):
    with pytest.raises(ValueError, match=r"context windows.*bypass Context Windows"):
        clip.inject(clip.ddpm(model=job.model)[0])


@pytest.mark.skipif(not NEWER_HOST, reason="0.3.75's own KSampler fails on windows over a batch")
def test_translate_works_in_context_windows(clip, executor, remarks):
    latent, _, _ = executor.run("FrequencyTranslate", **unasked(clip).translating())
    assert distance(latent, clip.latent) < 1e-3 and "weaker route" in remarks[0]


def test_a_reference_controlnet_is_not_taken_for_the_source(job):
    def reference_first(executor, x, *args, **kwargs):
        executor(randn(*x.shape), *args, **kwargs)
        return executor(x, *args, **kwargs)

    model = job.model.clone()
    model.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "reference", reference_first)
    assert distance(wired.injection(replace(job, model=model)), wired.injection(job)) < 1e-4


def test_a_detailer_is_told_what_to_connect(job):
    advice = "detailer or an upscaler, give it the model from before"
    crop = {"samples": job.latent["samples"][..., :8, :12]}
    for latent in (crop, job.latent):
        with pytest.raises(ValueError, match=advice):
            job.ksampler(model=job.substitute(job.ddim()), latent_image=latent, denoise=0.3)
    assert job.ksampler(model=job.look(job.image), latent_image=crop, denoise=0.5)["samples"].shape[
        2:
    ] == (8, 12)
