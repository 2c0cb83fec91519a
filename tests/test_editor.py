"""The pack in the real editor, oldest and newest, against a real server. Needs Chromium."""

import json
import os
import re
import shutil
from itertools import combinations
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tools.demo import adapt, shapes_picture
from tools.host.editor import CHROMIUM, SETTLE, open_editor
from tools.host.environment import NEWEST_FRONT_END, OLDEST_FRONT_END, front_end_arguments
from tools.host.inprocess import OURS
from tools.host.server import PACK_FOLDER, serve
from tools.paths import COMFYUI
from tools.shapes.checkpoint import shapes_checkpoint
from tools.templates.examples import DESCRIBED, EDITED, EXAMPLES, STARTER
from tools.templates.workflows import read_workflow, set_widget, to_prompt

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium")
DATA = Path(__file__).with_name("data")
OTHER_WEIGHTS = ("With ControlNet", "SDXL", "Flux", "Flux.2 klein", "Qwen-Image", "Z-Image Turbo")
OTHER_WEIGHTS += ("Flux Kontext", "Flux.2 klein edit", "Qwen-Image-Edit")
SMALL_WINDOW = {"width": 1366, "height": 650}
UNREAD = ("Create in a style", "Frequency Restore")
RELEASED = ("Masked edit", "FGD structure", "Restyle from a picture")  # the last is of 0.2.0
READABLE = 8 / 14  # the zoom below which the classic renderer draws no text
FEW_STEPS = """() => app.graph.nodes.flatMap(node => node.widgets ?? [])
  .filter(widget => widget.name === "steps").forEach(widget => { widget.value = 3 })"""
ADD = """type => {
  const node = LiteGraph.createNode(type)
  node.pos = [100 + 760 * app.graph.nodes.length, 200]
  app.graph.add(node)
  Object.assign(app.canvas.ds, { scale: 1, offset: [0, 0] })
  return node
}"""


@pytest.fixture(scope="module", params=[OLDEST_FRONT_END, NEWEST_FRONT_END])
def front_end(request):
    return request.param


@pytest.fixture(scope="module")
def server(front_end):
    models = {"checkpoints": shapes_checkpoint().parent}
    with serve(models, arguments=front_end_arguments(front_end)) as server:
        shutil.copy(COMFYUI / "input/example.png", server.base / "input")
        picture = shapes_picture().resize((64, 64))
        picture.putalpha(Image.linear_gradient("L").resize((64, 64)))
        picture.save(server.base / "input/star.png")
        yield server


@pytest.fixture(scope="module")
def opened(server, front_end):
    with open_editor(server) as editor:
        assert editor.page.evaluate("__COMFYUI_FRONTEND_VERSION__") == front_end
        yield editor


@pytest.fixture
def editor(opened):
    opened.use_vue_nodes(False)
    return opened


@pytest.fixture
def renderers(editor, front_end):
    """Switches to each in turn. On 1.32 the Vue renderer is an early experiment."""

    def each():
        for vue in (False, True) if front_end == NEWEST_FRONT_END else (False,):
            editor.use_vue_nodes(vue)
            yield vue

    return each()


def only_on(version):
    return pytest.mark.parametrize("front_end", [version], indirect=True, scope="module")


def add(editor, *types):
    """Those nodes alone, as a user has just added them."""
    editor.load({"version": 0.4, "last_node_id": 0, "last_link_id": 0, "nodes": [], "links": []})
    nodes = [editor.page.evaluate_handle(ADD, kind) for kind in types]
    editor.page.evaluate(SETTLE)
    return nodes


def queue(server, editor):
    editor.page.evaluate(FEW_STEPS)
    (path,) = server.pictures(server.wait(editor.queue()))
    return path


def for_shapes(name):
    set_widget(workflow := read_workflow(name), EDITED, 0, "star.png")
    return adapt(workflow, "shapes.safetensors", "star.png", "a blue star, neon", 64)


def released(name):
    return json.loads((DATA / "released" / f"{name}.json").read_text("utf-8"))


def assert_picture(path):
    pixels = np.array(Image.open(path))
    assert pixels.shape == (64, 64, 3) and pixels.std() > 5


def test_the_template_browser_lists_the_templates(editor):
    page = editor.page
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    page.get_by_role("dialog").get_by_text(PACK_FOLDER).first.click()
    cards = page.get_by_role("dialog").get_by_test_id(re.compile("^template-workflow-"))
    expect(cards.first).to_be_visible()
    assert cards.first.get_attribute("data-testid").removeprefix("template-workflow-") in EXAMPLES
    close = page.get_by_role("dialog").locator("button:has(.pi-times), [aria-label='Close dialog']")
    close.dispatch_event("click")  # a newer host covers it with a warning about the old front end
    expect(cards).to_have_count(0)


def test_templates_open_readable_with_each_value_in_its_place_and_no_overlap(
    server, editor, renderers
):
    for vue in renderers:
        for name, groups in EXAMPLES.items():
            editor.load(workflow := read_workflow(name))
            assert editor.page.evaluate("app.canvas.ds.scale") >= READABLE, name
            if vue:  # the footer that a missing model adds, and the inputs that a click reveals
                if name != "Frequency Restore":
                    expect(
                        editor.page.locator("[data-node-type*=Loader][data-error]").first
                    ).to_be_visible()
                editor.show_advanced()
            boxes = editor.boxes()
            clashes = [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
            assert not clashes, f"{name}, Vue renderer: {vue}"
            prompt = editor.prompt()
            for number, stored in to_prompt(workflow, server, optional=True).items():
                assert stored["inputs"] == prompt[number]["inputs"], name
            assert_as_meant(prompt, groups)


def test_templates_open_readable_in_a_small_window(editor):
    usual, scales = editor.page.viewport_size, {}
    editor.page.set_viewport_size(SMALL_WINDOW)
    for name in EXAMPLES:
        editor.load(read_workflow(name))
        scales[name] = editor.page.evaluate("app.canvas.ds.scale")
    editor.page.set_viewport_size(usual)
    assert {name: scale for name, scale in scales.items() if scale < READABLE} == {}


@pytest.mark.parametrize("name", EXAMPLES)
def test_nothing_lies_below_a_node_that_a_live_preview_makes_grow(name):
    nodes = read_workflow(name)["nodes"]
    for node in (
        n for n in nodes if re.search("KSampler|SamplerCustom|Translate|Inversion", n["type"])
    ):
        assert not [
            n for n in nodes if n["pos"][0] == node["pos"][0] and n["pos"][1] > node["pos"][1]
        ]


def assert_as_meant(prompt, groups):
    nodes = [(key, node) for group in groups.values() for key, node in group.items()]
    ids = {key: str(number) for number, (key, _) in enumerate(nodes, start=1)}
    for key, node in (pair for pair in nodes if pair[1].type != "Note"):
        meant = {
            n: [ids[v[0]], v[1]] if isinstance(v, tuple) else v for n, v in node.inputs.items()
        }
        assert prompt[ids[key]]["class_type"] == node.type
        assert meant.items() <= prompt[ids[key]]["inputs"].items()


def test_a_new_seed_is_fixed_and_a_stored_choice_stays(editor):
    control = "node => node.widgets.find(w => w.name === 'seed').linkedWidgets[0].value"
    nodes = add(editor, "FrequencyTranslate", "FrequencyDDPMInversion", "KSampler")
    assert [node.evaluate(control) for node in nodes] == ["fixed", "fixed", "randomize"]
    workflow = read_workflow(STARTER)
    set_widget(workflow, "FrequencyTranslate", 3, "increment")
    editor.load(workflow)
    node = editor.page.evaluate_handle("app.graph.findNodesByType('FrequencyTranslate')[0]")
    assert node.evaluate(control) == "increment"


def test_a_band_s_unused_settings_are_greyed_out(editor, renderers):
    grey = "node => node.widgets.filter(w => w.disabled).map(w => w.name)"
    choose = """(node, band) => node.widgets.find(w => w.name === "band")
      .setValue(band, { e: new Event("click"), node, canvas: app.canvas })"""
    for vue in renderers:
        preview, substitute = add(editor, "FrequencyBandPreview", "FrequencyBandSubstitute")
        assert preview.evaluate(grey) == ["above", "up_to", "radius"]
        assert substitute.evaluate(grey) == ["above", "up_to"]
        if vue:
            drawn = editor.page.locator("[data-node-type=FrequencyBandPreview]")
            expect(above := drawn.get_by_role("spinbutton", name="above")).to_be_disabled()
            drawn.get_by_role("combobox", name="band").click()
            editor.page.get_by_role("option", name="custom").click()
            expect(above).to_be_enabled()
        else:
            preview.evaluate(choose, "custom")
        assert preview.evaluate(grey) == ["radius"]
        editor.load(editor.page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))"))
        assert editor.page.evaluate_handle("app.graph.nodes[0]").evaluate(grey) == ["radius"]


def test_save_trajectory_shows_the_file_s_name(server, editor, renderers):
    folder = server.base / "output/trajectories"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(DATA / "version-1.safetensors", folder)
    editor.page.evaluate("app.refreshComboInNodes()")
    for vue in renderers:
        name = f"Tom's ดาว &amp; {vue}"
        load, save = add(editor, "FrequencyLoadTrajectory", "FrequencySaveTrajectory")
        load.evaluate("node => { node.widgets[0].value = 'version-1.safetensors' }")
        load.evaluate("(node, save) => { node.connect(0, save, 0) }", save)
        save.evaluate("(node, name) => { node.widgets[0].value = name }", name)
        server.wait(editor.queue())
        expect(label := editor.page.get_by_text(f"{name}_")).to_be_visible()
        assert (folder / label.inner_text()).is_file()
        assert save.evaluate("node => node.serialize().widgets_values") == [name]
        assert set(editor.prompt()["2"]["inputs"]) == {"trajectory", "name"}


def test_load_trajectory_lists_and_describes_a_file_saved_since_the_page_loaded(server, editor):
    folder = server.base / "output/trajectories"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(DATA / "version-1.safetensors", folder / "fresh.safetensors")
    (load,) = add(editor, "FrequencyLoadTrajectory")
    editor.page.wait_for_function(
        "node => node.widgets[0].options.values.includes('fresh.safetensors')", arg=load
    )
    expect(editor.page.get_by_text("DDPM, 2 steps, 1 SD15 latent of 3x2")).to_be_visible()
    assert editor.prompt()["1"]["inputs"]["file"].endswith(".safetensors")


@pytest.fixture
def late_acknowledgement(server, editor):
    """The editor hears that a job is queued only after it has ended."""

    def delay(route):
        reply = route.fetch()
        server.wait(reply.json()["prompt_id"])
        editor.page.wait_for_timeout(300)
        route.fulfill(response=reply)

    editor.page.route(
        "**/api/prompt", lambda r: delay(r) if r.request.method == "POST" else r.continue_()
    )
    yield
    editor.page.unroute("**/api/prompt")


@only_on(NEWEST_FRONT_END)
@pytest.mark.usefixtures("late_acknowledgement")
def test_band_preview_shows_the_picture_of_a_job_that_ends_before_it_is_acknowledged(
    server, editor
):
    load, preview = add(editor, "LoadImage", "FrequencyBandPreview")
    load.evaluate(
        "(node, to) => { node.widgets[0].value = 'star.png'; node.connect(0, to, 0) }", preview
    )
    assert preview.evaluate("node => node.size[0]") >= 700
    for band in ("low", "high", "mid"):
        preview.evaluate("(node, band) => { node.widgets[0].value = band }", band)
        made = server.wait(editor.queue())["outputs"]["2"]["images"][0]["filename"]
        shown = "name => app.nodeOutputs[2]?.images[0].filename === name"
        editor.page.wait_for_function(shown, arg=made, timeout=5000)


@only_on(NEWEST_FRONT_END)
@pytest.mark.usefixtures("late_acknowledgement")
def test_a_saved_name_reaches_a_subgraph_and_no_other_tab(server, editor):
    (server.base / "output/trajectories").mkdir(parents=True, exist_ok=True)
    shutil.copy(DATA / "version-1.safetensors", server.base / "output/trajectories")
    label = "node => node.widgets.find(w => w.name === 'label').element.textContent"

    def saver():
        load, save = add(editor, "FrequencyLoadTrajectory", "FrequencySaveTrajectory")
        load.evaluate(
            "(n, to) => { n.widgets[0].value = 'version-1.safetensors'; n.connect(0, to, 0) }", save
        )
        return save

    inner = saver().evaluate_handle(
        "node => app.graph.convertToSubgraph(new Set([node])).subgraph.nodes[0]"
    )
    server.wait(editor.queue())
    editor.page.wait_for_function(
        f"node => ({label})(node).startsWith('trajectory_')", arg=inner, timeout=5000
    )
    saver()
    entry = server.wait(job := editor.queue())
    other = saver()
    message = {"node": "2", "display_node": "2", "prompt_id": job, "output": entry["outputs"]["2"]}
    editor.page.evaluate("message => app.api.dispatchCustomEvent('executed', message)", message)
    assert other.evaluate(label) == ""


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_workflow_loads_with_each_value_in_its_place(editor, name):
    """The ".api" files are what that release's nodes received."""
    editor.load(released(name))
    prompt = editor.prompt()
    for number, node in released(f"{name}.api").items():
        assert node["inputs"].items() <= prompt[number]["inputs"].items()


@only_on(OLDEST_FRONT_END)
@pytest.mark.parametrize("name", RELEASED)
def test_a_released_workflow_runs(server, editor, name):
    workflow = released(name)
    set_widget(workflow, "LoadImage", 0, "star.png")
    set_widget(workflow, "Prompt", 0, "a blue star, neon")
    editor.load(adapt(workflow, "shapes.safetensors", "star.png", "", 64))
    assert_picture(queue(server, editor))


@only_on(OLDEST_FRONT_END)
def test_the_server_offers_templates_thumbnails_and_help(server, editor):
    assert sorted(server.request("/workflow_templates")[PACK_FOLDER]) == sorted(EXAMPLES)
    files = [f"api/workflow_templates/{PACK_FOLDER}/{quote(name)}.jpg" for name in EXAMPLES]
    files += [f"extensions/{PACK_FOLDER}/docs/{name}.md" for name in OURS]
    assert [file for file in files if not editor.page.request.get(f"{server.url}/{file}").ok] == []


@only_on(OLDEST_FRONT_END)
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in OTHER_WEIGHTS])
def test_a_template_yields_a_picture(server, editor, name):
    editor.load(for_shapes(name))
    assert_picture(queue(server, editor))


@only_on(OLDEST_FRONT_END)
@pytest.mark.parametrize("name", OTHER_WEIGHTS)
def test_a_template_for_other_weights_passes_validation_once_its_links_are_fetched(server, name):
    """Empty files stand in for the downloads, so the run gets as far as a loader."""
    workflow = read_workflow(name)
    prompt = to_prompt(workflow, server)
    with pytest.raises(RuntimeError, match="value_not_in_list"):
        server.run(prompt)
    models = [m for node in workflow["nodes"] for m in node["properties"].get("models", [])]
    files = [server.base / "models" / m["directory"] / Path(m["url"]).name for m in models]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    server.request("/object_info")
    with pytest.raises(RuntimeError, match=r"^\w+Loader\w*: "):
        server.run(prompt)
    for file in files:
        file.unlink()


@only_on(OLDEST_FRONT_END)
def test_validation_names_the_folder_of_a_missing_file_and_refuses_a_bad_name(server):
    def refusal(file, name):
        load = {"class_type": "FrequencyLoadTrajectory", "inputs": {"file": file}}
        inputs = {"trajectory": ["1", 0], "name": name}
        save = {"class_type": "FrequencySaveTrajectory", "inputs": inputs}
        with pytest.raises(RuntimeError, match="refused /prompt") as caught:
            server.run({"1": load, "2": save})
        errors = json.loads(str(caught.value).split(": ", 1)[1])["node_errors"]
        return {node: fault["errors"][0]["details"] for node, fault in errors.items()}

    faults = refusal("gone.safetensors", "a/b")
    assert f"is not in {server.base / 'output' / 'trajectories'}." in faults["1"]
    assert "not a plain file name" in faults["2"]


@only_on(OLDEST_FRONT_END)
def test_the_workflow_in_a_saved_png_gives_the_same_picture(server, editor):
    editor.load(for_shapes(STARTER))
    first = queue(server, editor)
    editor.load(for_shapes("FGD style"))
    server.request("/free", {"free_memory": True})  # empties the cache
    editor.page.set_input_files("#comfy-file-input", first)
    editor.page.wait_for_function(
        "() => app.graph.nodes.some(n => n.type === 'FrequencyTranslate')"
    )
    entry = server.wait(editor.queue())
    assert not dict(entry["status"]["messages"])["execution_cached"]["nodes"]
    assert np.array_equal(Image.open(server.pictures(entry)[0]), Image.open(first))


@only_on(NEWEST_FRONT_END)
def test_node_search_finds_us_by_the_methods_and_the_job(server, editor):
    if "search_aliases" not in server.request("/object_info/KSampler")["KSampler"]:
        pytest.skip("this ComfyUI sends no search aliases")
    add(editor)
    # By its command: on a busy machine, a double click arrives as two single ones.
    editor.page.evaluate("() => app.extensionManager.command.execute('Workspace.SearchBox.Toggle')")
    search = editor.page.get_by_placeholder("Add a node")
    for words in ("FBSDiff", "FGD", "img2img", "style transfer"):
        search.fill("qqqq")
        expect(results := editor.page.get_by_test_id("result-item")).to_have_count(0)
        search.fill(words)
        expect(results.filter(has_text="Frequency Translate")).to_be_visible()
    editor.page.keyboard.press("Escape")


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in UNREAD])
def test_a_template_reads_its_source_with_a_description_of_its_own(name):
    workflow = read_workflow(name)
    (described,) = (node["id"] for node in workflow["nodes"] if node.get("title") == DESCRIBED)
    origins = {link[0]: link[1] for link in workflow["links"]}
    (reader,) = (n for n in workflow["nodes"] if re.search("Translate|Inversion", n["type"]))
    prompts = {
        i["name"]: origins.get(i["link"]) for i in reader["inputs"] if i["type"] == "CONDITIONING"
    }
    assert ({prompts["source"]} if "source" in prompts else set(prompts.values())) == {described}
    assert "randomize" not in str(workflow)  # a new seed would repeat the reading
