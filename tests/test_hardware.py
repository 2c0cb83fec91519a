"""Precision and memory, asserted by recording the operations that run."""

import gc
import weakref
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from frequency_guided_diffusion.frequency.alignment import align
from frequency_guided_diffusion.nodes.guidance.memo import memo
from frequency_guided_diffusion.nodes.host.vae import exact_decoder, exact_decoder_bytes
from tests import zoo
from tests.helpers import box, distance, each_guide, everything, randn, tensors_in, with_latent
from tools.host import wired
from tools.shapes.model import shapes_model

# isort: split
import comfy.model_management


class Recorder(TorchDispatchMode):
    """The types of all new tensors, and the peak of live bytes."""

    def __init__(self):
        super().__init__()
        self.dtypes, self.live, self.peak = set(), {}, 0

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        given = {id(t.untyped_storage()) for t in tensors_in(args)}
        for tensor in tensors_in(result):
            self.dtypes.add(tensor.dtype)
            storage = tensor.untyped_storage()
            if id(storage) not in given | self.live.keys():
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@each_guide
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_models_and_latents(job, guide, dtype):
    full = with_latent(replace(job, steps=2, cfg=1.0), 1, 4, 9, 13)
    half = replace(full, model=shapes_model(dtype=dtype), image=full.image.to(dtype))
    expected = guide(full)
    assert distance(guide(half), expected) < 0.1
    # The host draws other noise for a half-precision latent, so compare how much each one keeps.
    result = guide(replace(full, latent={"samples": full.latent["samples"].to(dtype)}))
    assert distance(result, full.latent) == pytest.approx(distance(expected, full.latent), rel=0.3)


def test_no_complex_or_float64_tensor_is_made(job):
    job = with_latent(replace(job, steps=2, vae=zoo.image_vae.__wrapped__(4)), 1, 4, 7, 11)
    with Recorder() as recorder:
        wired.fbsdiff(job)
        wired.style(job, statistics="per channel")
        sampler, sigmas, model = everything(job)
        job.custom(sampler, sigmas, model=job.align(model=model, decoder="exact"))
        job.translate(look=job.image, mask=box(8, 30, 8, 30, (56, 88)))
    assert torch.float32 in recorder.dtypes
    assert not [t for t in recorder.dtypes if t.is_complex or t == torch.float64]


def test_working_memory_does_not_grow_with_steps(job):
    def peak(steps):
        sampler, sigmas, model = everything(replace(job, steps=steps))
        with Recorder() as recorder:
            job.custom(sampler, sigmas, model=model)
        return recorder.peak

    trajectory = job.ddpm()[0]
    assert {t.device.type for t in trajectory._comfy_cache_tensors()} == {"cpu"}
    assert peak(12) < 1.1 * peak(3)


def test_batched_inversion_fits_itself_to_free_memory(job, passes, monkeypatch):
    roomy, network = job.ddpm(steps=12)[0], job.model.model
    assert passes == [12]
    free = comfy.model_management.get_free_memory(job.model.load_device)
    room_for_five = free / (1.5 * 5.5 * network.memory_required([1, 4, 16, 16]))
    monkeypatch.setattr(network, "memory_usage_factor", network.memory_usage_factor * room_for_five)
    memo.clear()
    assert distance(job.ddpm(steps=12)[0].denoised, roomy.denoised) < 1e-4
    assert passes == [12, 5, 5, 2]


@pytest.mark.parametrize(("batch", "side", "limit"), [(1, 64, 2e9), (1, 128, 4e9), (2, 64, 2e9)])
def test_the_exact_decoders_activations(job, batch, side, limit):
    """The real VAE's every operation, on tensors that have sizes but no data."""
    decode, shape = exact_decoder(job.vae, torch.device("cpu")), (batch, 4, side, side)
    with FakeTensorMode(allow_non_fake_inputs=True):
        target = torch.empty(batch, 8 * side, 8 * side)
        with Recorder() as recorder:
            align(torch.empty(shape), decode, target, target > 0, 0.5)
    assert limit / 4 < recorder.peak <= limit
    assert recorder.peak <= exact_decoder_bytes(job.vae, shape)


def test_the_exact_decoder_reserves_its_memory(job, monkeypatch):
    job, asked, load = (
        replace(job, vae=zoo.image_vae(4), steps=1),
        [],
        comfy.model_management.load_models_gpu,
    )
    models = job.model, job.align(decoder="exact")
    monkeypatch.setattr(
        comfy.model_management, "load_models_gpu", lambda m, **k: (asked.append(k), load(m, **k))
    )
    for model in models:
        job.ksampler(model=model)
    plain, exact = (request["minimum_memory_required"] for request in asked)
    assert exact - plain == pytest.approx(exact_decoder_bytes(job.vae, (1, 4, 16, 16)), rel=1e-6)


def test_injection_reserves_one_level_of_features(job, monkeypatch):
    job, asked, load = replace(job, steps=2), [], comfy.model_management.load_models_gpu
    models, sizes = (job.model, job.inject(job.ddpm()[0], blocks="3")), []
    monkeypatch.setattr(
        comfy.model_management, "load_models_gpu", lambda m, **k: (asked.append(k), load(m, **k))
    )
    block = job.model.model.diffusion_model.output_blocks[3][0]
    with block.register_forward_hook(lambda _, __, features: sizes.append(features[0].nbytes)):
        for model in models:
            job.ksampler(model=model)
    plain, injected = (request["minimum_memory_required"] for request in asked)
    assert injected - plain == pytest.approx(sizes[0], rel=1e-3)


def test_the_exact_decoder_leaves_no_cycle_and_ignores_split_attention(job, monkeypatch):
    vae, calls = zoo.image_vae(4), []
    attention = vae.first_stage_model.decoder.mid.attn_1
    monkeypatch.setattr(attention, "optimized_attention", lambda *qkv: calls.append(1) or qkv[2])
    decode, target = exact_decoder(vae, torch.device("cpu")), randn(1, 64, 64)
    align(randn(1, 4, 8, 8), decode, target, target > 0, 0.5)  # torch imports its parts lazily
    gc.collect()
    gc.disable()
    try:
        with Recorder() as recorder:
            align(randn(1, 4, 8, 8), decode, target, target > 0, 0.5)
        assert not recorder.live and not calls
    finally:
        gc.enable()


def test_a_vae_that_overflows_is_named_and_its_fit_is_not_kept(job, monkeypatch):
    job = replace(job, vae=zoo.image_vae.__wrapped__(4), steps=1)
    with monkeypatch.context() as broken:
        broken.setattr(job.vae, "process_input", lambda pixels: pixels * torch.inf)
        with pytest.raises(ValueError, match=r"vae's output holds NaN.*fp32"):
            job.align()
    assert job.ksampler(model=job.align())["samples"].isfinite().all()


@pytest.mark.parametrize("mask", [None, (3000, 3400, 100, 900)], ids=["whole", "masked"])
def test_a_50_megapixel_source_adds_under_2_gb(job, mask):
    size = (5776, 8664)
    image = F.interpolate(job.image.movedim(-1, 1), size).movedim(1, -1).contiguous()
    inputs = {"image": image, "mask": mask and box(*mask, size), "max_megapixels": 0.01, "steps": 1}
    with Recorder() as recorder:
        result = job.translate(**inputs)[1]
    assert result.shape == image.shape and image.nbytes < recorder.peak < 2e9
