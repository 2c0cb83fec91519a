"""A source is read once: on a real server under each cache mode, and in this process."""

import copy
import gc
import time
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from frequency_guided_diffusion.nodes.guidance import memo as remembering
from frequency_guided_diffusion.nodes.guidance.memo import memo
from tests import zoo
from tests.helpers import KEEPS, box, distance, same, tensors_in
from tools.host import wired
from tools.host.inprocess import NEWER_HOST, call
from tools.host.server import serve
from tools.shapes.checkpoint import shapes_checkpoint
from tools.shapes.model import conditioning, shapes_transformer
from tools.shapes.tasks import pictures
from tools.shapes.world import random_scene
from tools.sheet import to_picture

# isort: split
import comfy.model_management

COUNTERS = Path(__file__).with_name("data") / "count_passes.py"
OTHER_MODE = ["--cache-classic"] if NEWER_HOST else ["--cache-ram", "1"]


def graph(text, turn, avoid="", **widgets):
    """Translate, and a branch that changes on every turn."""
    settings = {"strength": 0.5, "seed": 0, "steps": 2, "cfg": 1.0, "max_megapixels": 1.0} | widgets
    links = {"model": ["counted", 0], "vae": ["checkpoint", 2], "image": ["image", 0]}
    prompts = {"positive": ["positive", 0], "negative": ["negative", 0], "source": ["empty", 0]}
    nodes = {
        "checkpoint": ("CheckpointLoaderSimple", {"ckpt_name": shapes_checkpoint().name}),
        "counted": ("CountPasses", {"model": ["checkpoint", 0]}),
        "image": ("LoadImage", {"image": "source.png"}),
        "positive": ("CLIPTextEncode", {"clip": ["checkpoint", 1], "text": text}),
        "negative": ("CLIPTextEncode", {"clip": ["checkpoint", 1], "text": avoid}),
        "empty": ("CLIPTextEncode", {"clip": ["checkpoint", 1], "text": ""}),
        "translate": ("FrequencyTranslate", links | prompts | settings),
        "show": ("PreviewImage", {"images": ["translate", 1]}),
        "other": ("CountRemembered", {"turn": turn}),
    }
    return {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}


@pytest.mark.parametrize(
    ("arguments", "keeps"),
    [([], KEEPS), (["--cache-lru", "3"], KEEPS[:1]), (OTHER_MODE, KEEPS[:1])],
    ids=["default", "lru", "other"],
)
def test_on_a_server_a_new_prompt_or_strength_reads_nothing(arguments, keeps):
    models, turns = {"checkpoints": shapes_checkpoint().parent}, iter(range(1000))
    with serve(models, arguments=arguments, custom_nodes=[COUNTERS]) as server:
        to_picture(pictures([random_scene(100_000)])[0, ::4, ::4]).save(
            server.base / "input/source.png"
        )

        def passes(text, **widgets):
            (log := server.base / "passes.txt").write_text("")
            server.run(graph(text, next(turns), **widgets))
            return len(log.read_text())

        def remembered():
            counter = {"other": graph("", next(turns), keep="style")["other"]}
            return server.run(counter)["outputs"]["other"]["entries"][0]

        for number, keep in enumerate(keeps):
            assert passes("a red star", keep=keep) == (
                2 if number in (3, 4) else 4
            )  # bands share one
            assert (
                passes("a blue star", keep=keep)
                == passes("a blue star", keep=keep, strength=0.7)
                == 2
            )
        assert (
            passes("a red star", cfg=2.0, avoid="blue", seed=9, keep="style") == 2 + 4
        )  # the source is wordless
        assert passes("a red star", cfg=2.0, avoid="neon", seed=9, keep="style") == 4
        server.request("/free", {"free_memory": True})
        time.sleep(1.5)
        assert remembered() == 0


@pytest.mark.usefixtures("resampled")
def test_what_belongs_to_the_reading_reads_again(both, passes):
    def reads(**inputs):
        first = both.translate(**inputs)[0]
        total = sum(passes)
        passes.clear()
        assert same(both.translate(**inputs)[0], first)
        total -= sum(passes)
        passes.clear()
        return total

    described = conditioning(["sketch"], both.model)
    changes = {"seed": 1}, {"steps": 6}, {"source": described}, {"image": both.image.flip(1)}
    for change in (
        *changes,
        {"model": call("RescaleCFG", model=both.model)},
        {"mask": box(0, 40, 0, 40)},
    ):
        reads()
        assert reads(**change) > 0, list(change)
    reads()
    assert reads(positive=described, model=both.model.clone(), image=both.image.clone()) == 0


def test_a_transformer_is_read_for_the_strength_that_it_is_injected_at(flux):
    fresh = flux.translate(strength=0.3)[0]
    memo.clear()
    flux.translate()
    assert same(flux.translate(strength=0.3)[0], fresh)


@pytest.fixture
def jobs(monkeypatch, model):
    """Runs a job that asks for those keys, each worth 400 bytes. Gives the ones that were made."""

    def run(keys):
        made, name = [], object()
        monkeypatch.setattr(remembering, "running_job", lambda: name)
        for key in keys:
            memo.get(model, key, lambda key=key: made.append(key) or torch.zeros(100))
        return "".join(made)

    return run


def test_workflows_do_not_evict_each_other_and_what_is_no_longer_used_goes(jobs):
    assert [jobs(keys) for keys in ("a", "b", "a", "b")] == ["a", "b", "", ""]
    assert [jobs("b") for _ in range(8)] == [""] * 8
    assert memo.size == 400 and jobs("a") == "a"


def test_just_above_the_budget_nearly_all_of_a_list_is_saved(jobs, monkeypatch):
    monkeypatch.setattr(remembering, "BUDGET", 4 * 400)
    assert [jobs(keys) for keys in ("abcde", "abcde", "xabcde")] == ["abcde", "e", "xde"]
    assert memo.size == 4 * 400


def test_it_yields_when_memory_is_short(jobs, monkeypatch):
    jobs("abcd")
    short = SimpleNamespace(total=100_000, available=10_000 - 800)
    monkeypatch.setattr(remembering.psutil, "virtual_memory", lambda: short)
    assert jobs("a") == "" and memo.size == 2 * 400


def test_all_models_share_one_budget(job, flux, monkeypatch):
    monkeypatch.setattr(remembering, "BUDGET", 2**20)
    for seed, each in enumerate([job, flux] * 3):
        each.translate(model=each.model.clone(), seed=seed)
    held = [
        tensors_in(_leaves(value)) for values in memo.values.values() for value in values.values()
    ]
    assert 2**19 < sum(t.nbytes for tensors in held for t in tensors) <= 2**20


def _leaves(value):
    if torch.is_tensor(value):
        return value
    return [_leaves(item) for item in (value.values() if isinstance(value, dict) else value)]


def test_changes_in_place_are_noticed(flux):
    model, described = flux.model.clone(), conditioning(["sketch"], flux.model)
    weight = "diffusion_model.img_in.weight"
    for change in (
        lambda: model.add_patches({weight: (0.3 * model.model_state_dict()[weight],)}),
        lambda: model.set_model_sampler_post_cfg_function(lambda a: 0.9 * a["denoised"]),
        lambda: described[0][0].copy_(conditioning(["neon"], flux.model)[0][0]),
    ):
        before = flux.translate(model=model, source=described)[0]
        change()
        after = flux.translate(model=model, source=described)[0]
        memo.clear()
        assert same(after, flux.translate(model=model, source=described)[0]) and not same(
            after, before
        )


def test_no_key_keeps_a_controlnet_alive(job):
    inputs = {"control_net": zoo.controlnet(), "image": job.image}
    prompt, _ = call("ControlNetApplyAdvanced", positive=job.empty, negative=job.empty, **inputs)
    control = weakref.ref(prompt[0][1]["control"])
    job.translate(source=prompt)
    del prompt, _
    gc.collect()
    assert control() is None and memo.size


def test_another_vae_encodes_the_picture_again(flux):
    flux, other = replace(flux, steps=2), copy.copy(flux.vae)
    other.encode = lambda pictures, encode=flux.vae.encode: encode(pictures).flip(-1)
    fresh = flux.translate(vae=other, keep="style")[0]
    memo.clear()
    flux.translate(keep="style")
    assert same(flux.translate(vae=other, keep="style")[0], fresh)


def test_wired_injection_reads_again_for_another_description(job, passes):
    trajectory = job.ddpm()[0]
    passes.clear()
    job.inject(trajectory, conditioning=conditioning(["sketch"]))
    assert sum(passes) == job.steps


def test_a_reading_goes_with_its_network(flux):
    flux.translate(model=(model := shapes_transformer()))
    assert len(memo.values) == 1
    flux.ksampler()  # the host holds the model that it last ran
    del model
    gc.collect()
    assert len(memo.values) == 0


def test_wired_injection_shares_the_inversions_passes_at_any_strength(job, passes, executor):
    trajectory, sampler, sigmas = job.ddpm()
    inputs = {"trajectory": trajectory, "conditioning": job.empty}
    models = [
        executor.run("HFConvInjectionPatch", model=model, strength=strength, **inputs)[0]
        for model, strength in ((job.model, 1.0), (job.substitute(trajectory), 0.5))
    ]
    assert sum(passes) == job.steps
    memo.clear()
    assert (
        distance(
            *(job.custom(sampler, sigmas, model=m) for m in (models[0], job.inject(trajectory)))
        )
        < 1e-4
    )


@pytest.mark.parametrize(
    ("recipe", "cost"), [(wired.fbsdiff, 52), (wired.style, 60), (wired.structure, 60)]
)
def test_passes_of_the_wired_graphs(job, passes, recipe, cost):
    recipe(replace(job, steps=20))
    assert sum(passes) == cost


@pytest.mark.parametrize("keep", KEEPS[:3])
def test_no_clone_outlives_the_node(both, keep):
    """Clones that die together in a cycle leave the host with weights that it cannot unload."""
    both.translate(keep=keep, seed=1)  # torch's lazy imports leave cycles of their own
    gc.collect()
    gc.disable()
    try:
        both.translate(keep=keep)
        wired.structure(both)
    finally:
        gc.enable()
    gc.collect()
    assert not any(loaded.is_dead() for loaded in comfy.model_management.current_loaded_models)
