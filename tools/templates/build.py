"""Rebuild example_workflows/ and the README's graph in the real editor. Needs Chromium."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from ..demo import (
    SHAPES_PROMPTS,
    adapt,
    close_up,
    large_picture,
    look_picture,
    outlined,
    run,
    shapes_picture,
)
from ..host.editor import Editor, open_editor
from ..host.environment import NEWEST_FRONT_END, OLDEST_FRONT_END, front_end_arguments
from ..host.server import Server, serve
from ..paths import COMFYUI, ROOT
from ..scenes import demo as photographs
from ..shapes.checkpoint import shapes_checkpoint
from ..shapes.world import SIZE
from .examples import DESCRIBED, EXAMPLES, LOOK, PICTURE, STARTER
from .layout import arrange, create
from .thumbnails import thumbnail
from .workflows import Workflow, read_workflow, set_widget

FOLDER = ROOT / "example_workflows"
# These need weights that the shapes model cannot replace, so the starter illustrates them.
ILLUSTRATED = {
    "With ControlNet": ("a red star, sketch", "ControlNet"),
    "SDXL": ("a red star, watercolor", "SDXL"),
    "Flux": ("a green star, neon", "Flux"),
    "Flux.2 klein": ("a blue star, striped", "Flux.2 klein"),
    "Qwen-Image": ("a purple star, watercolor", "Qwen-Image"),
    "Z-Image Turbo": ("a purple star, neon", "Z-Image Turbo"),
}
EDITORS = {"Flux Kontext": "sepia", "Flux.2 klein edit": "night", "Qwen-Image-Edit": "a blue star"}


@contextmanager
def _front_end(version: str) -> Iterator[tuple[Server, Editor]]:
    models = {"checkpoints": shapes_checkpoint().parent}
    with serve(
        models, arguments=front_end_arguments(version), custom_nodes=[photographs.LOADER]
    ) as server:
        shutil.copy(COMFYUI / "input/example.png", server.base / "input")
        shapes_picture().save(server.base / "input/star.png")
        large_picture().save(server.base / "input/large.png")
        look_picture().save(server.base / "input/look.png")
        with open_editor(server, (1600, 1100)) as editor:
            yield server, editor


def _for_shapes(name: str, prompt: str) -> Workflow:
    image = "large.png" if name == "Masked edit" else "star.png"
    return adapt(read_workflow(name), shapes_checkpoint().name, image, prompt, SIZE, "look.png")


def _photograph_thumbnail(server: Server, name: str) -> Image.Image:
    if name not in EDITORS:
        source, edit = photographs.coffee(), photographs.hosted_edit()
        result = photographs.restore(server, ROOT, source, edit)
        return thumbnail([("source", source), ("edited", edit)], result, "restored", "No model")
    source = photographs.coffee() if "star" in EDITORS[name] else photographs.astronaut()
    result = photographs.run(server, ROOT, "Flux Kontext", source, "", EDITORS[name])
    credit = f"Made with the pack's tiny editor,\nnot with {name}"
    return thumbnail([("source", source)], result, EDITORS[name], credit)


def _thumbnail(server: Server, name: str) -> Image.Image:
    if name in (*EDITORS, "Frequency Restore"):
        return _photograph_thumbnail(server, name)
    source, credit = shapes_picture(), "Made with the pack's tiny shapes model"
    if name in ILLUSTRATED:
        prompt, absent = ILLUSTRATED[name]
        name, credit = STARTER, f"{credit},\nnot with {absent}"
    else:
        prompt = SHAPES_PROMPTS[name]
    result = run(server, workflow := _for_shapes(name, prompt))
    if name == "Masked edit":
        source, result = close_up(outlined(large_picture())), close_up(result)
    titles = {node.get("title") for node in workflow["nodes"]}
    inputs = {PICTURE: ("source", source), LOOK: ("look", look_picture())}
    shown = [labelled for title, labelled in inputs.items() if title in titles]
    return thumbnail(shown, result, prompt, credit)


def main() -> None:
    with _front_end(OLDEST_FRONT_END) as (_, editor):  # every later one reads what it writes
        workflows = {name: create(editor, groups) for name, groups in EXAMPLES.items()}
    with _front_end(NEWEST_FRONT_END) as (server, editor):
        for name, workflow in workflows.items():
            arrange(editor, workflow, EXAMPLES[name])
            (FOLDER / f"{name}.json").write_text(json.dumps(workflow, indent=2) + "\n", "utf-8")
        for name in EXAMPLES:
            _thumbnail(server, name).save(FOLDER / f"{name}.jpg", quality=88)
            print(f"Wrote {name}", flush=True)
        editor.use_vue_nodes(False)
        starter = _for_shapes(STARTER, SHAPES_PROMPTS[STARTER])
        set_widget(starter, DESCRIBED, 0, "an orange star, poster")
        editor.load(starter)
        server.wait(editor.queue())
        editor.screenshot(ROOT / "docs/graph.png")


if __name__ == "__main__":
    main()
