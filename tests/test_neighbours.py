"""Other nodes, and ours, on the same model. And what the pack leaves behind: nothing."""

import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import pytest

from tests import zoo
from tests.helpers import assert_acts, distance, each_guide, everything, same
from tools.host import wired
from tools.host.inprocess import call
from tools.paths import ROOT

# isort: split
import comfy.model_management
import comfy.utils
import latent_preview
from comfy.cli_args import LatentPreviewMethod
from comfy_api.torch_helpers import set_torch_compile_wrapper


def controlled(job, prompt, **widgets):
    inputs = {"control_net": zoo.controlnet(), "image": job.image, "strength": 0.2} | widgets
    return call("ControlNetApplyAdvanced", positive=prompt, negative=prompt, **inputs)[0]


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("guide", ["band", "style", "injection", "alignment"])
def test_controlnet_and_the_guidance_both_act(job, guide, side):
    def run(source, target, strength=1.0):
        if guide == "band":
            model = job.substitute(job.ddim(conditioning=source, steps=4), strength=strength)
            return job.ksampler(model=model, positive=target)
        trajectory, sampler, sigmas = job.ddpm(positive=source)
        model = job.inject(
            trajectory, conditioning=source, strength=strength * (guide == "injection")
        )
        model = job.align(model=model, strength=strength * (guide == "alignment"))
        sampler = call(
            "LowFreqAdaINSampler",
            trajectory=trajectory,
            sampler=sampler,
            strength=strength * (guide == "style"),
        )
        return job.custom(sampler, sigmas, model=model, positive=target)

    source = job.empty if side == "target" else controlled(job, job.empty)
    target = job.positive if side == "source" else controlled(job, job.positive)
    both = run(source, target)
    assert 1e-3 < distance(both, run(job.empty, job.positive)) < 10
    assert distance(both, run(source, target, strength=0.0)) > 1e-3


def test_replay_is_exact_under_a_controlnet_that_ends_early(job):
    prompt = controlled(job, job.positive, end_percent=0.4)
    _, sampler, sigmas = job.ddpm(positive=prompt)
    assert distance(job.custom(sampler, sigmas, positive=prompt, cfg=1.0), job.latent) < 1e-4


def attention_patch(model):
    model = model.clone()
    model.set_model_attn1_output_patch(lambda h, _: 0.5 * h)
    return model


def function_wrapper(model):
    model = model.clone()
    model.set_model_unet_function_wrapper(lambda f, a: 0.9 * f(a["input"], a["timestep"], **a["c"]))
    return model


PATCHES = {
    "FreeU": lambda model: call("FreeU_V2", model=model),
    "PAG": lambda model: call("PerturbedAttentionGuidance", model=model),
    "RescaleCFG": lambda model: call("RescaleCFG", model=model),
    "Deep Shrink": lambda model: call(
        "PatchModelAddDownscale", model=model, downscale_method="bicubic", upscale_method="bicubic"
    ),
    "attention": attention_patch,
    "function wrapper": function_wrapper,
}


@pytest.mark.parametrize("patch", PATCHES.values(), ids=PATCHES)
def test_other_patches_in_either_order(patch):
    job = replace(zoo.job_for("SD1.5"), steps=2)
    trajectory, patched = job.ddpm()[0], patch(job.model)
    theirs = job.ksampler(model=patched)
    for ours in (
        lambda model: job.substitute(trajectory, model=model),
        lambda model: job.inject(trajectory, model=model),
        lambda model: job.align(model=model),
    ):
        alone = job.ksampler(model=ours(job.model))
        for model in (ours(patched), patch(ours(job.model))):
            both = job.ksampler(model=model)
            assert min(distance(both, alone), distance(both, theirs)) > 1e-4
    unchanged = replace(job, model=patched, positive=job.empty, cfg=1.0)
    if patch is not PATCHES["RescaleCFG"]:  # it divides by a difference that is zero here
        assert distance(wired.replay(unchanged), job.latent) < 1e-4


def test_pag_does_not_reach_the_sources_features():
    job = replace(zoo.job_for("SD1.5"), steps=2)
    trajectory, pag = job.ddpm(model=job.model.clone())[0], PATCHES["PAG"]  # shares no passes
    job = replace(job, model=attention_patch(job.model))  # so both read one level at a time
    orders = (job.inject(trajectory, model=pag(job.model)), pag(job.inject(trajectory)))
    assert same(*(job.ksampler(model=model) for model in orders))


def test_our_patches_stack_in_any_order(job):
    trajectory, sampler, sigmas = job.ddpm()
    patches = (
        lambda model: job.substitute(trajectory, model=model),
        lambda model: job.inject(trajectory, model=model),
        lambda model: job.align(model=model),
    )
    results = [
        job.custom(sampler, sigmas, model=a(b(c(job.model)))) for a, b, c in permutations(patches)
    ]
    assert all(same(result, results[0]) for result in results)


def test_two_of_a_kind_both_act(job):
    trajectory, sampler, sigmas = job.ddpm()

    def run(**inputs):
        return job.custom(inputs.pop("sampler", sampler), sigmas, **inputs)

    def style(sampler, **widgets):
        return call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler, **widgets)

    lower = job.substitute(trajectory, band="custom", above=0, up_to=5)
    halves = job.substitute(trajectory, model=lower, band="mid")
    assert distance(run(model=halves), run(model=job.substitute(trajectory))) < 1e-4
    blocks = job.inject(trajectory, model=job.inject(trajectory, blocks="2"), blocks="3")
    assert distance(run(model=blocks), run(model=job.inject(trajectory))) < 1e-4
    windows = job.align(model=job.align(end_percent=0.5), start_percent=0.51)
    assert distance(run(model=windows), run(model=job.align())) < 1e-4
    twice = style(style(sampler, end_percent=0.5), start_percent=0.51)
    assert distance(run(sampler=twice), run(sampler=style(sampler))) < 1e-4


def test_an_inversion_ignores_guidance_on_its_model(job):
    assert job.ddpm(model=everything(job)[2])[0].denoised.equal(job.ddpm()[0].denoised)


def test_injection_refuses_a_compiled_model_in_either_order(job):
    trajectory = job.ddpm()[0]
    before, after = job.model.clone(), job.inject(trajectory)
    for model in (before, after):
        set_torch_compile_wrapper(model, "eager")
    with pytest.raises(ValueError, match=r"model is compiled.*TorchCompileModel"):
        job.inject(trajectory, model=before)
    with pytest.raises(ValueError, match="model is compiled"):
        job.ksampler(model=after)


def test_injection_notices_a_wrapper_that_skips_the_unet(job):
    model = job.inject(job.ddpm()[0])
    model.set_model_unet_function_wrapper(lambda _, arguments: arguments["input"])
    with pytest.raises(ValueError, match="model never ran the guided part"):
        job.ksampler(model=model)


@each_guide
def test_inputs_are_left_untouched(job, guide):
    latent, image = job.latent["samples"].clone(), job.image.clone()
    assert_acts(guide, job)
    assert latent.equal(job.latent["samples"]) and image.equal(job.image)
    assert not job.model.wrappers and job.model.model_options == {"transformer_options": {}}


@pytest.mark.parametrize("fault", ["cancel", "error"])
@pytest.mark.parametrize("after_calls", [0, 2, 99], ids=["reading", "sampling", "never"])
def test_plain_sampling_is_the_same_afterwards(job, fault, after_calls):
    before, unet, calls = job.ksampler(), job.model.model.diffusion_model, []

    def strike(*_):
        calls.append(fault)
        if len(calls) > after_calls and fault == "error":
            raise RuntimeError("out of memory")
        comfy.model_management.interrupt_current_processing(len(calls) > after_calls)

    with unet.middle_block[0].register_forward_hook(strike):
        try:
            sampler, sigmas, model = everything(job)
            job.custom(sampler, sigmas, model=model)
        except (RuntimeError, comfy.model_management.InterruptProcessingException):
            assert len(calls) == after_calls + 1
        else:
            assert after_calls == 99
    assert not any(module._forward_hooks for module in unet.modules())
    assert same(job.ksampler(), before)


@pytest.mark.parametrize("inversion", ["ddim", "ddpm"])
def test_inversions_report_progress_with_previews(job, inversion, monkeypatch):
    updates = []
    monkeypatch.setattr(latent_preview.args, "preview_method", LatentPreviewMethod.Latent2RGB)
    monkeypatch.setattr(
        comfy.utils, "PROGRESS_BAR_HOOK", lambda *update, **_: updates.append(update)
    )
    getattr(job, inversion)(steps=40)
    assert len(updates) > 1 and updates[-1][:2] == (40, 40)
    assert all(preview[1].size == (16, 16) for _, _, preview in updates)


def test_importing_the_pack_changes_nothing_in_the_host():
    script = """
import sys
from tools.host import inprocess

def state():
    files = {m: str(vars(m).get("__file__")) for m in sys.modules.values()}
    host = [m for m, file in files.items() if file.startswith(str(inprocess.COMFYUI))]
    owners = host + [c for m in host for c in vars(m).values() if isinstance(c, type)]
    return list(sys.path), {(id(o), k): id(v) for o in owners for k, v in vars(o).items()}

import comfy.patcher_extension, folder_paths
for name in [name for name in sys.modules if name.startswith(inprocess.PACKAGE)]:
    del sys.modules[name]
before, folders = state(), repr(folder_paths.folder_names_and_paths)
inprocess._load_pack()
assert state() == before and repr(folder_paths.folder_names_and_paths) == folders
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
