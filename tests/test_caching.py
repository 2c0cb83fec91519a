"""A source is read once: on a real server under each cache mode, and in this process."""

import copy
import gc
import time
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from frequency_guided_diffusion.nodes.pipeline import memo
from tests.helpers import KEEPS, box, distance, same
from tools.host import wired
from tools.host.inprocess import NEWER_HOST
from tools.host.server import serve
from tools.shapes.checkpoint import shapes_checkpoint
from tools.shapes.model import conditioning
from tools.shapes.tasks import pictures
from tools.shapes.world import random_scene
from tools.sheet import to_picture

# isort: split
import comfy.model_management

COUNTERS = Path(__file__).with_name("data") / "count_passes.py"
OTHER_MODE = ["--cache-classic"] if NEWER_HOST else ["--cache-ram", "1"]


def graph(text, turn, **widgets):
    """Translate, and a branch that changes on every turn."""
    settings = {"strength": 0.5, "seed": 0, "steps": 2, "cfg": 1.0, "max_megapixels": 1.0} | widgets
    links = {"model": ["counted", 0], "vae": ["checkpoint", 2], "image": ["image", 0]}
    prompts = {"positive": ["positive", 0], "negative": ["empty", 0]}
    nodes = {
        "checkpoint": ("CheckpointLoaderSimple", {"ckpt_name": shapes_checkpoint().name}),
        "counted": ("CountPasses", {"model": ["checkpoint", 0]}),
        "image": ("LoadImage", {"image": "source.png"}),
        "positive": ("CLIPTextEncode", {"clip": ["checkpoint", 1], "text": text}),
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
            assert passes("a red star", keep=keep) == (4 if number < 3 else 2)  # bands share one
            assert (
                passes("a blue star", keep=keep)
                == passes("a blue star", keep=keep, strength=0.7)
                == 2
            )
        server.request("/free", {"free_memory": True})
        time.sleep(1.5)
        assert remembered() == 0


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
    for change in (*changes, {"model": both.model.clone()}, {"mask": box(0, 40, 0, 40)}):
        reads()
        assert reads(**change) > 0, list(change)
    reads()
    assert reads(positive=described, negative=described, image=both.image.clone()) == 0


def test_a_transformer_is_read_for_the_strength_that_it_is_injected_at(flux):
    fresh = replace(flux, model=flux.model.clone()).translate(strength=0.3)[0]
    flux.translate()
    assert same(flux.translate(strength=0.3)[0], fresh)


def test_two_nodes_on_one_model_each_keep_their_last_reading(job, passes, monkeypatch):
    def run(node, seed):
        monkeypatch.setattr(memo, "running_node", lambda: node)
        passes.clear()
        job.translate(seed=seed)
        return sum(passes)

    turns = [("a", 0), ("b", 1), ("a", 0), ("b", 1), ("a", 2), ("a", 0)]
    assert [run(*turn) for turn in turns] == [9, 9, 6, 6, 9, 9]


def test_readings_stay_within_their_budget(job, executor, monkeypatch):
    monkeypatch.setattr(memo, "BUDGET", 2**20)
    executor.run("FrequencyTranslate", **job.translating() | {"seed": (0, 1, 2, 3)})
    assert 2**19 < memo._size(memo._entries[job.model]) <= 2**20


def test_the_oldest_reading_makes_room(model, monkeypatch):
    monkeypatch.setattr(memo, "BUDGET", 2 * 400)
    node, made = memo.Memo(), []
    for key in "abcbca":
        node.get(model, key, lambda key=key: made.append(key) or torch.zeros(100))
    assert "".join(made) == "abca"


def test_another_vae_encodes_the_picture_again(flux):
    flux, other = replace(flux, steps=2), copy.copy(flux.vae)
    other.encode = lambda pictures, encode=flux.vae.encode: encode(pictures).flip(-1)
    fresh = flux.translate(model=flux.model.clone(), vae=other, keep="style")[0]
    flux.translate(keep="style")
    assert same(flux.translate(vae=other, keep="style")[0], fresh)


def test_wired_injection_reads_again_for_another_description(job, passes):
    trajectory = job.ddpm()[0]
    passes.clear()
    job.inject(trajectory, conditioning=conditioning(["sketch"]))
    assert sum(passes) == job.steps


def test_a_reading_goes_with_its_model(job):
    model = job.model.clone()
    job.translate(model=model)
    reading = weakref.ref(memo._entries[model][-1].value)
    job.ksampler()  # the host holds the model that it last ran
    del model
    gc.collect()
    assert reading() is None


def test_wired_injection_shares_the_inversions_passes_at_any_strength(job, passes, executor):
    trajectory, sampler, sigmas = job.ddpm()
    inputs = {"trajectory": trajectory, "conditioning": job.empty}
    models = [
        executor.run("HFConvInjectionPatch", model=model, strength=strength, **inputs)[0]
        for model, strength in ((job.model, 1.0), (job.substitute(trajectory), 0.5))
    ]
    assert sum(passes) == job.steps
    memo._entries.clear()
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
