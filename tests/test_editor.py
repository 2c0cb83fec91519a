"""The templates in the real editor, against a real server. Needs Chromium on the PATH."""

import os
import shutil
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image

from tools.demo import adapt, shapes_picture
from tools.host.editor import CHROMIUM, open_editor
from tools.host.inprocess import OURS
from tools.host.server import PACK_FOLDER, serve
from tools.paths import COMFYUI, OUTPUT
from tools.shapes.checkpoint import shapes_checkpoint
from tools.templates.examples import EXAMPLES
from tools.templates.workflows import read_workflow, to_prompt

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium")
NEEDS_OTHER_WEIGHTS = ("With ControlNet", "SDXL", "Flux")
FEW_STEPS = """() => app.graph.nodes.flatMap(node => node.widgets ?? [])
  .filter(widget => widget.name === "steps").forEach(widget => { widget.value = 3 })"""


@pytest.fixture(scope="module")
def server():
    with serve({"checkpoints": shapes_checkpoint().parent}) as server:
        shutil.copy(COMFYUI / "input/example.png", server.base / "input")
        picture = shapes_picture().resize((64, 64))
        picture.putalpha(Image.linear_gradient("L").resize((64, 64)))
        picture.save(server.base / "input/star.png")
        yield server


@pytest.fixture(scope="module")
def editor(server):
    with open_editor(server) as editor:
        yield editor


def queue(server, editor):
    (path,) = server.pictures(server.wait(editor.queue()))
    return path


def load_for_shapes(editor, name):
    editor.load(
        adapt(read_workflow(name), "shapes.safetensors", "star.png", "a blue star, neon", 64)
    )
    editor.page.evaluate(FEW_STEPS)


def test_the_server_offers_templates_thumbnails_and_help(server, editor):
    assert sorted(server.request("/workflow_templates")[PACK_FOLDER]) == sorted(EXAMPLES)
    files = [f"api/workflow_templates/{PACK_FOLDER}/{quote(name)}.jpg" for name in EXAMPLES]
    files += [f"extensions/{PACK_FOLDER}/docs/{name}.md" for name in OURS]
    assert [file for file in files if not editor.page.request.get(f"{server.url}/{file}").ok] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_template_loads_with_every_value_in_its_place(server, editor, name):
    editor.load(workflow := read_workflow(name))
    OUTPUT.mkdir(exist_ok=True)
    editor.screenshot(OUTPUT / f"{name}.png")
    prompt, stored = editor.prompt(), to_prompt(workflow, server)
    assert {i: node["inputs"] for i, node in prompt.items()} == {
        i: n["inputs"] for i, n in stored.items()
    }
    nodes = [(key, node) for group in EXAMPLES[name].values() for key, node in group.items()]
    ids = {key: str(number) for number, (key, _) in enumerate(nodes, start=1)}
    for key, node in (pair for pair in nodes if pair[1].type != "Note"):
        meant = {
            n: [ids[v[0]], v[1]] if isinstance(v, tuple) else v for n, v in node.inputs.items()
        }
        assert prompt[ids[key]]["class_type"] == node.type
        assert meant.items() <= prompt[ids[key]]["inputs"].items()
    assert "randomize" not in str(workflow)  # a new seed would repeat the inversion
    assert workflow["nodes"][0]["properties"]["models"][0]["url"].startswith(
        "https://huggingface.co/"
    )


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in NEEDS_OTHER_WEIGHTS])
def test_a_template_yields_a_picture(server, editor, name):
    load_for_shapes(editor, name)
    pixels = np.array(Image.open(queue(server, editor)))
    assert pixels.shape == (64, 64, 3) and pixels.std() > 5


def test_the_workflow_in_a_saved_png_gives_the_same_picture(server, editor):
    load_for_shapes(editor, "Frequency Translate")
    first = queue(server, editor)
    load_for_shapes(editor, "FGD style")
    server.request("/free", {"free_memory": True})  # empties the cache
    editor.page.set_input_files("#comfy-file-input", first)
    editor.page.wait_for_function(
        "() => app.graph.nodes.some(n => n.type === 'FrequencyTranslate')"
    )
    entry = server.wait(editor.queue())
    assert not dict(entry["status"]["messages"])["execution_cached"]["nodes"]
    assert np.array_equal(Image.open(server.pictures(entry)[0]), Image.open(first))
