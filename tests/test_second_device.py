"""Every node with the model on another device than its inputs, in half precision."""

from dataclasses import replace

import pytest
import torch

from frequency_guided_diffusion.frequency import bands
from tests import zoo
from tests.helpers import KEEPS, box, everything, with_image
from tests.standin_gpu import GPU, StandIn
from tools.host import wired
from tools.host.inprocess import OURS, call
from tools.shapes.model import shapes_model, shapes_transformer

# isort: split
import comfy.model_management

pytestmark = pytest.mark.skipif(
    torch.accelerator.is_available(), reason="the suite is on a real one"
)
MODELS = {
    "unet": lambda: shapes_model(dtype=torch.float16),
    "transformer": lambda: shapes_transformer(torch.bfloat16),
}


@pytest.fixture(params=MODELS)
def rig(request, monkeypatch, both_trained):
    cpu = both_trained[request.param]
    with StandIn() as rig:
        rig.install(monkeypatch.setattr)
        job = replace(
            cpu, model=MODELS[request.param](), vae=zoo.image_vae.__wrapped__(4), steps=3, cfg=1.0
        )
        rig.job = with_image(job, job.image[:, ::2, ::2])
        yield rig
        comfy.model_management.unload_all_models()
    bands._factors.cache_clear()


@pytest.fixture
def both_trained(job, flux):
    return {"unet": job, "transformer": flux}


def test_the_stand_in_refuses_mixed_devices_and_counts_waits():
    with StandIn() as rig:
        there = torch.ones(2).to(GPU)
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        assert there.sum().item() == 2 and rig.syncs == 2


@pytest.mark.parametrize("partly", [False, True], ids=["loaded", "partly loaded"])
def test_every_node_runs(rig, partly, monkeypatch):
    job, mask = rig.job, box(8, 40, 16, 56, (64, 64))
    if partly:
        monkeypatch.setattr(
            comfy.model_management, "vram_state", comfy.model_management.VRAMState.NO_VRAM
        )
    sampler, sigmas, model = everything(job)
    model = job.look(job.image, model=job.align(model=model, decoder="exact"), mask=mask)
    masked = call("SetLatentNoiseMask", samples=job.latent, mask=mask)
    results = [job.custom(sampler, sigmas, model=model, latent_image=masked)["samples"]]
    assert job.model.model.model_lowvram == partly
    results += [wired.fbsdiff(job)["samples"], job.translate(mask=mask, look=job.image)[1]]
    results += [job.translate(keep=keep, strength=0.8)[1] for keep in KEEPS[:3]]
    results += call("FrequencyRestore", source=job.image, edited=1 - job.image, mask=mask)
    name = OURS["FrequencySaveTrajectory"].execute(job.ddpm()[0], "device").ui["text"][0]
    results += [call("FrequencyLoadTrajectory", file=name)[0].denoised]
    assert all(result.isfinite().all() and result.is_cpu for result in results)


def test_pictures_and_masks_may_be_on_the_device_too(rig):
    """As under --gpu-only."""
    job, image, mask = rig.job, rig.job.image.to(GPU), box(8, 40, 16, 56, (64, 64)).to(GPU)
    assert job.translate(image=image, mask=mask, look=image)[1].isfinite().all()
    model = job.look(image, model=job.align(image=image, mask=mask), image_mask=mask)
    assert job.ksampler(model=model)["samples"].isfinite().all()
    assert call("FrequencyRestore", source=image, edited=image.roll(1, 1))[0].isfinite().all()
    assert call("FrequencyBandPreview", image=image)[0].isfinite().all()


def test_at_most_three_waits_a_step_beyond_plain_sampling(rig):
    def waits_a_step(prepare):
        counts = []
        for steps in (3, 6):
            run = prepare(replace(rig.job, steps=steps))
            run()
            before = rig.syncs
            run()
            counts.append(rig.syncs - before)
        return (counts[1] - counts[0]) / 3

    def all_guides(job):
        sampler, sigmas, model = everything(job)
        model = job.look(job.image, model=model, end_percent=1.0)
        return lambda: job.custom(sampler, sigmas, model=model)

    def under_ksampler(job):
        model = job.look(job.image, model=everything(job)[2], end_percent=1.0)
        return lambda: job.ksampler(model=model)

    plain = waits_a_step(lambda job: job.ksampler)
    assert waits_a_step(all_guides) - plain <= 2
    assert waits_a_step(under_ksampler) - plain <= 3
    for keep in KEEPS[:3]:
        assert waits_a_step(lambda job, keep=keep: lambda: job.translate(keep=keep)) - plain <= 3
