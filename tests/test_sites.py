"""Sites lie where the table says, on the host's own networks with random weights."""

import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from frequency_guided_diffusion.nodes.host.sites import find_sites, hooked
from frequency_guided_diffusion.nodes.pipeline.profiles import profile_of
from tests import zoo
from tests.helpers import distance, randn
from tools.host.inprocess import call
from tools.shapes.model import shapes_model
from tools.shapes.networks import build

# isort: split
import comfy.sample
import comfy.samplers
from comfy import supported_models as families
from comfy.patcher_extension import WrappersMP

GRID, SPOT = (5, 7), (3, 2)  # in tokens


def each(names):
    lacking = pytest.mark.skip(reason="the host lacks this family")
    cases = [pytest.param(name, marks=() if name in zoo.FLOWS else lacking) for name in names]
    return pytest.mark.parametrize("name", cases)


each_family = each(zoo.TRANSFORMERS)


def sites_of(model):
    return find_sites(model.model.diffusion_model)


def latent_for(model, short=0, frames=1):
    """GRID tokens, less `short` latent pixels along each side."""
    space, patch = model.model.latent_format, sites_of(model).patch or 2
    size = [frames] * (space.latent_dimensions - 2) + [side * patch - short for side in GRID]
    return randn(1, space.latent_channels, *size)


def denoise(model, latent, positive, negative=None, hook=None, blocks=None):
    """One step of the host's sampler, with every site hooked unless told which."""

    def around(executor, x, *args, **kwargs):
        chosen = blocks or range(sites_of(model).count)
        with hooked(model.model.diffusion_model, chosen, x.shape, hook):
            return executor(x, *args, **kwargs)

    model = model.clone()
    if hook:
        model.add_wrapper(WrappersMP.APPLY_MODEL, around)
    euler, sigmas = comfy.samplers.sampler_object("euler"), torch.tensor([0.5, 0.0])
    cfg, noise = 2.0 if negative else 1.0, torch.zeros_like(latent)
    return comfy.sample.sample_custom(
        model, noise, cfg, euler, sigmas, positive, negative or positive, latent, disable_pbar=True
    )


def features_of(model, latent, *prompts):
    """Each block's features, in the order of the calls."""
    seen = []

    def record(block, features):
        seen.append((block, features.clone()))
        return features

    denoise(model, latent, *prompts, hook=record)
    return seen


def peak(difference):
    """Where a (channels, ...) map is largest."""
    size = difference.norm(dim=0)
    return tuple(int(index) for index in torch.unravel_index(size.argmax(), size.shape))


def assert_finds_the_mark(name, model, latent, length=9, **extras):
    """In a CFG batch of a latent and its marked twin, at every block."""
    sites, frames = sites_of(model), latent.shape[2:-2]
    spot = (*(count - 1 for count in frames), *SPOT)
    pixels = [slice(index * sites.patch, (index + 1) * sites.patch) for index in SPOT]
    pair = torch.cat([latent, latent])
    mark = pair[(1, slice(None), *spot[:-2], *pixels)]
    mark.copy_(3 * randn(*mark.shape, seed=1))
    prompts = (zoo.prompt(name, length, seed, **extras) for seed in (1, 2))
    seen = features_of(model, pair, *prompts)
    assert sites.count >= 4
    assert sorted(b for b, rows in seen for _ in rows) == sorted([*range(sites.count)] * 4)
    for _, features in seen:
        assert features.shape[2:] == (*frames, *GRID)
        assert {peak(marked - plain) for plain, marked in features.split(2)} == {spot}


@each_family
@pytest.mark.parametrize("length", [3, 70])
def test_a_mark_is_found_at_its_spot(name, length):
    model = zoo.job_for(name).model
    assert_finds_the_mark(name, model, latent_for(model), length)


@each_family
def test_a_mark_is_found_in_a_padded_latent(name):
    model = zoo.job_for(name).model
    latent = latent_for(model, short=min(1, sites_of(model).patch - 1))
    try:
        denoise(model, latent, zoo.prompt(name, 9))
    except (AssertionError, RuntimeError):
        assert name in ("Kandinsky 5", "Cosmos Predict2")
        pytest.skip("the host itself needs whole patches")
    assert_finds_the_mark(name, model, latent)


@each(["Flux", "Flux.2", "LongCat", "Qwen-Image", "Mage Flow", "Krea 2", "Z-Image", "JoyImage"])
def test_a_mark_is_found_among_reference_latents(name):
    model = zoo.job_for(name).model
    latent = latent_for(model)
    references = [latent[..., :4, :6].flip(-1), latent[..., :2, :4].flip(-2)]
    assert_finds_the_mark(name, model, latent, reference_latents=references)


def test_a_mark_is_found_beside_hidreams_picture_to_edit():
    model = zoo.job_for("HiDream").model
    latent = latent_for(model)
    assert_finds_the_mark("HiDream", model, latent, concat_latent_image=latent.flip(-1))


def test_a_mark_is_found_behind_wans_reference():
    model = zoo.random_model(families.WAN21_T2V, zoo.WAN | {"in_dim_ref_conv": 16})
    latent = latent_for(model)
    assert_finds_the_mark("Wan", model, latent, reference_latents=[latent.flip(-1)])


def test_a_mark_is_found_when_a_patch_lengthens_the_text():
    """As USO's style reference does."""

    def lengthen(inputs):
        return inputs | {key: inputs[key].repeat(1, 2, 1) for key in ("txt", "txt_ids")}

    model = zoo.random_model(families.Flux, zoo.FLUX)
    model.set_model_post_input_patch(lengthen)
    assert_finds_the_mark("Flux", model, latent_for(model))


@each(["Wan", "Wan 2.2 5B", "Cosmos Predict2"])
def test_a_mark_is_found_in_its_frame(name):
    model = zoo.job_for(name).model
    assert_finds_the_mark(name, model, latent_for(model, frames=3))


def test_a_call_that_only_caches_the_prompt_is_not_hooked():
    """No host here has Qwen-Image 2.1, so this stands in for how it calls a block."""

    class Block(torch.nn.Module):
        def forward(self, tokens, _mod, _pe, _attention, _prefix):
            return tokens.mul_(2)

    kind = {"__module__": "comfy.ldm.qwen_image21.model"}
    network = type("QwenImage21Transformer2DModel", (torch.nn.Module,), kind)()
    network.transformer_blocks = torch.nn.ModuleList([block := Block()])
    latent, text, seen = randn(1, 8, *GRID), randn(1, 50, 8), []
    image = latent.flatten(2).mT
    with hooked(network, [0], latent.shape, lambda _, features: seen.append(features) or features):
        for parts, prefix in (([text], 50), ([image], 0), ([text, image], 50)):
            block(torch.cat(parts, 1), None, None, None, prefix)
    torch.testing.assert_close(seen, [latent, latent])


@each_family
def test_a_replacement_acts_at_its_spot(name):
    def nudge(_, features):
        edited = features.clone()
        spot = edited[..., SPOT[0], SPOT[1]]
        spot += 3 * randn(*spot.shape)
        return edited

    model = zoo.job_for(name).model
    sites, run = sites_of(model), partial(denoise, model, latent_for(model), zoo.prompt(name, 9))
    plain = run()
    for block in (0, sites.count - 1):
        change = run(hook=nudge, blocks=[block]) - plain
        assert tuple(index // sites.patch for index in peak(change[0])[-2:]) == SPOT


@each_family
def test_the_prompt_reaches_the_picture_only_through_the_residuals(name):
    model = zoo.job_for(name).model
    run = partial(denoise, model, latent_for(model))
    prompts = [zoo.prompt(name, 9, seed) for seed in (1, 2)]
    assert distance(*map(run, prompts)) > 1e-3
    assert distance(*(run(p, hook=lambda _, features: 0 * features) for p in prompts)) < 1e-5


@pytest.mark.parametrize("name", ["SD1.5", *zoo.FLOWS])
def test_equal_features_change_nothing(name):
    model = zoo.job_for(name).model
    run = partial(denoise, model, latent_for(model), zoo.prompt(name, 9))
    assert torch.equal(run(hook=lambda _, features: features.clone()), run())


@pytest.mark.parametrize("name", ["SD1.5", "Flux"])
def test_nothing_stays_on_the_network_after_an_error(name):
    model = zoo.job_for(name).model
    with pytest.raises(ZeroDivisionError):
        denoise(model, latent_for(model), zoo.prompt(name), hook=lambda *_: 1 / 0)
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.model.modules())


@pytest.mark.parametrize(
    ("depth", "default"), [(57, range(13, 20)), (9, [1, 2, 3]), (2, [0, 1]), (1, [0])]
)
def test_default_blocks_of_a_transformer(depth, default):
    model = build(families.Flux, zoo.FLUX | {"depth": 1, "depth_single_blocks": depth - 1})
    sites = sites_of(model)
    assert (sites.count, profile_of(model).blocks(sites), sites.patch) == (depth, tuple(default), 2)


@pytest.mark.parametrize(("name", "count", "default"), [("SD1.5", 12, (3, 4)), ("SDXL", 9, (0, 1))])
def test_default_blocks_of_a_unet(name, count, default):
    sites = sites_of(model := zoo.job_for(name).model)
    assert (sites.count, profile_of(model).blocks(sites), sites.patch) == (count, default, None)


def test_other_networks_and_subclasses_have_no_sites():
    vace = build(families.WAN21_Vace, zoo.WAN | {"vace_layers": 2, "vace_in_dim": 96})
    assert sites_of(vace) is None
    assert sites_of(zoo.job_for(zoo.UNKNOWN).model) is None


def test_the_pass_over_a_controlnets_reference_is_not_hooked():
    def reference_first(executor, x, *args, **kwargs):
        executor(x.flip(-1), *args, **kwargs)
        return executor(x, *args, **kwargs)

    model = zoo.random_model(families.SD15, zoo.SD15)
    run = partial(features_of, model, latent_for(model), zoo.prompt("SD1.5"))
    plain = run()
    model.add_wrapper(WrappersMP.DIFFUSION_MODEL, reference_first)
    torch.testing.assert_close(run(), plain, rtol=0, atol=0)
    assert len(plain) == sites_of(model).count


def test_a_unet_whose_forward_rescales_the_latent_is_hooked(job):
    model = shapes_model("flow", torch.float32)
    seen = features_of(model, job.latent["samples"], job.positive)
    assert len(seen) == sites_of(model).count


@pytest.mark.parametrize("name", ["Flux.2", "Wan 2.2 5B", "Chroma Radiance", zoo.UNKNOWN])
def test_the_zoos_pictures_fit_their_latents(name):
    job = zoo.job_for(name)
    latent = call("VAEEncode", pixels=job.image, vae=job.vae)
    assert latent["samples"].shape == job.latent["samples"].shape
    assert job.ksampler(steps=1)["samples"].isfinite().all()


@pytest.mark.parametrize("name", ["SD1.5", "SDXL", *zoo.FLOWS])
def test_the_size_of_the_features_is_known_before_any_pass(name):
    model = zoo.job_for(name).model
    latent = latent_for(model)
    for block, features in features_of(model, latent, zoo.prompt(name, 9)):
        assert sites_of(model).numbers([block], latent.shape) == features.numel()


def test_an_infinity_in_one_token_stays_in_that_token():
    def overflow(_, __, streams):
        streams[0][0, 4, 7] = torch.inf

    model, seen = zoo.job_for("Flux").model, []
    block = model.model.diffusion_model.double_blocks[-1]
    with block.register_forward_hook(overflow):
        spread = partial(denoise, model, latent_for(model), zoo.prompt("Flux", 9), blocks=[1])
        after = model.model.diffusion_model.single_blocks[0].register_forward_pre_hook(
            lambda _, given: seen.append(given[0].clone())
        )
        with after:
            spread(hook=lambda _, features: features - features.mean((2, 3), keepdim=True))
    assert (~seen[0].isfinite()).sum() == 1


@pytest.mark.parametrize("name", ["SD1.5", "Flux"])
def test_hooks_pause_the_memory_compiler_of_a_host_that_has_one(name, monkeypatch):
    """No host here has it, so this adds the one function to the host's module."""

    @contextmanager
    def pause():
        depth.append(1)
        yield
        depth.pop()

    model, depth, seen = zoo.job_for(name).model, [], []
    monkeypatch.setitem(
        sys.modules, "comfy.model_prefetch", SimpleNamespace(pause_malloc_graph=pause)
    )
    denoise(
        model, latent_for(model), zoo.prompt(name), hook=lambda _, f: seen.append(len(depth)) or f
    )
    assert seen == [1] * sites_of(model).count
