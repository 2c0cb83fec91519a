"""The demo's photographs: templates run on a real server, with the scenes models loaded."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps

from ..host.server import Server
from ..shapes.world import SIZE
from ..sheet import CELL, Row, to_picture
from ..templates.examples import DESCRIBED, EDITED, PICTURE, WANTED
from ..templates.workflows import read_workflow, set_widget, to_prompt
from .world import Thing, with_things

LOADER = Path(__file__).with_name("loader.py")
LOADERS = {"CheckpointLoaderSimple": None, "UNETLoader": 0, "DualCLIPLoader": 1, "VAELoader": 2}
THINGS = (
    Thing("star", "yellow", 0.27 + 0.72j, 0.2, 0.2),
    Thing("circle", "green", 0.74 + 0.27j, 0.18, 0.0),
)
BLUE = replace(THINGS[0], color="blue")


def astronaut() -> Image.Image:
    """At four times the models' size."""
    return Image.fromarray(skimage.data.astronaut())


def coffee(things: tuple[Thing, ...] = THINGS) -> Image.Image:
    square = ImageOps.fit(Image.fromarray(skimage.data.coffee()), (400, 400))
    return to_picture(torch.from_numpy(with_things(np.array(square) / 255, things)))


def run(
    server: Server, pack: Path, template: str, source: Image.Image, described: str, wanted: str
) -> Image.Image:
    """The editor stands in for Kontext, and the scenes model for any other."""
    workflow = read_workflow(template, pack)
    set_widget(workflow, PICTURE, 0, server.upload(source))
    set_widget(workflow, DESCRIBED, 0, described)
    set_widget(workflow, WANTED, 0, wanted)
    name = "editor" if "Kontext" in template else "scenes"
    return server.picture(_with_model(to_prompt(workflow, server), name))


def restore(server: Server, pack: Path, source: Image.Image, edited: Image.Image) -> Image.Image:
    workflow = read_workflow("Frequency Restore", pack)
    set_widget(workflow, PICTURE, 0, server.upload(source))
    set_widget(workflow, EDITED, 0, server.upload(edited))
    return server.picture(to_prompt(workflow, server))


def hosted_edit() -> Image.Image:
    """The star recoloured as a hosted editor might return it: small, zoomed, shifted and tinted."""
    small = coffee((BLUE, THINGS[1])).resize((SIZE, SIZE), box=(12, 2, 398, 388))
    return Image.fromarray((np.array(small) + np.array([-6, 4, 12])).clip(0, 255).astype(np.uint8))


def rows(server: Server, pack: Path) -> list[Row]:
    portrait, cup, edit = astronaut(), coffee(), hosted_edit()
    night = run(server, pack, "Frequency Translate", portrait, "photo", "night")
    blue = run(server, pack, "Flux Kontext", cup, "", BLUE.prompt)
    sepia = run(server, pack, "Flux Kontext", portrait, "", "sepia")
    restored = restore(server, pack, cup, edit)
    return [
        _row(portrait, night, 'Frequency Translate, no mask\n"photo" to "night"', (90, 30)),
        _row(cup, blue, 'An instruction editor, no mask\n"a blue star"', (20, 140)),
        _row(portrait, sepia, 'An instruction editor, no mask\n"sepia"', (90, 230)),
        _row(
            edit.resize(cup.size), restored, "Frequency Restore", (20, 140), "a small, drifted edit"
        ),
    ]


def _row(
    given: Image.Image, result: Image.Image, how: str, at: tuple[int, int], name: str = "source"
) -> Row:
    crop = (*at, at[0] + CELL, at[1] + CELL)
    return [
        (f"{name}\n{given.width}x{given.height}", given),
        (how, result),
        (f"{name} at 100%", given.crop(crop)),
        (f"result at 100%\nworked on at {SIZE}x{SIZE}", result.crop(crop)),
    ]


def _with_model(prompt: dict[str, Any], name: str) -> dict[str, Any]:
    loaders = {
        key: LOADERS[n["class_type"]] for key, n in prompt.items() if n["class_type"] in LOADERS
    }
    for node in prompt.values():
        inputs = node["inputs"]
        for socket, link in inputs.items():
            if isinstance(link, list) and link[0] in loaders:
                output = loaders[link[0]]
                inputs[socket] = ["scenes", link[1] if output is None else output]
        if node["class_type"] == "FrequencyTranslate":
            inputs.update(steps=8, cfg=1.0)
        if node["class_type"] == "FluxKontextImageScale":
            node["class_type"] = "ImageScale"
            inputs.update(upscale_method="area", width=SIZE, height=SIZE, crop="disabled")
    kept = {key: node for key, node in prompt.items() if key not in loaders}
    return kept | {"scenes": {"class_type": "ScenesLoader", "inputs": {"name": name}}}
