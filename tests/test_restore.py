"""Frequency Restore, and so the finish: on exact answers with an editor's faults."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.transforms.functional import gaussian_blur, rotate

from frequency_guided_diffusion.frequency.enlarge import Enlarger
from frequency_guided_diffusion.frequency.frame import resized
from frequency_guided_diffusion.frequency.masks import feathered
from frequency_guided_diffusion.frequency.register import IN_PLACE, register
from tests.helpers import box, changed, distance, near, photograph, randn
from tools.host.inprocess import call
from tools.scenes import tasks, world
from tools.scenes.faults import Fault, edited
from tools.scenes.measures import fine_detail, identical, psnr
from tools.sheet import to_picture

SIZE = (512, 512)
DRIFT = replace(Fault.random(1), gain=np.ones(3), offset=np.zeros(3))
TINT = replace(DRIFT, offset=np.array([0.04, 0.0, -0.03]))


def restore(source, edit, **inputs):
    return call("FrequencyRestore", source=source, edited=edit, **inputs)


def small(picture, fault=DRIFT):
    return fault(resized(picture, (128, 128)))


def painted(source, mask, shift):
    return (source + mask[..., None] * torch.tensor(shift)).clamp(0, 1)


def spread(make, count, **options):
    """Scenes of all four photographs, at four times the working size."""
    task = make(24, **options)
    task = tasks.Task(*(scenes[:: 24 // count] for scenes in (task.sources, task.wanted)))
    pictures = (
        torch.cat([s.picture(512, 512) for s in each]) for each in (task.sources, task.wanted)
    )
    return task, *pictures, torch.cat([edited(scene) for scene in task.wanted])


@pytest.fixture
def cat():
    return photograph("chelsea", *SIZE) * 0.8 + 0.1 + 0.01 * randn(1, *SIZE, 1)


@pytest.mark.parametrize("make", [tasks.recolour, tasks.remove])
def test_local_edits_through_the_vae(make):
    task, sources, answers, edits = spread(make, 4)
    results, marked = restore(sources, edits)
    assert psnr(results, answers).mean() >= 36
    assert identical(results, sources, task.far(512)).mean() >= 0.95
    assert not changed(results, sources)[marked == 0].any()
    found = [register(source, edit) for source, edit in zip(sources, edits, strict=True)]
    assert (
        np.mean(
            [Fault.random(s.seed).missed_by(p) for s, p in zip(task.wanted, found, strict=True)]
        )
        <= 0.3
    )


def test_changes_of_tone_through_the_vae():
    _, sources, answers, edits = spread(tasks.restyle, 8, styles=tasks.TONES)
    assert psnr(restore(sources, edits)[0], answers).mean() >= 32


@pytest.mark.parametrize("style", ["sketch", "neon", "cartoon", "hatched"])
@pytest.mark.parametrize("drifts", [False, True], ids=["in place", "drifted"])
def test_no_style_comes_out_worse_than_plain_enlargement(style, drifts, request):
    if style == "cartoon" and not drifts:
        reason = "one cartoon of a dark, nearly empty scene loses 2 dB: it is taken for a grade"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    scenes = tasks.restyle(24, styles=[style]).wanted[::6]
    sources = torch.cat([replace(scene, style="photo").picture(512, 512) for scene in scenes])
    answers = torch.cat([scene.picture(512, 512) for scene in scenes])
    edits = torch.cat([small(a) if drifts else resized(a, (128, 128)) for a in answers.split(1)])
    gain = psnr(restore(sources, edits)[0], answers) - psnr(resized(edits, SIZE), answers)
    assert gain.min() > -0.5


def test_a_cartoon_or_a_blur_gets_no_grain_and_new_grain_survives(cat):
    def grain(picture):
        return picture.diff(dim=2).abs().median()

    cartoon = torch.from_numpy(world.styled(resized(cat, (128, 128))[0].numpy(), "cartoon"))[None]
    blur = gaussian_blur(resized(cat, (128, 128)).movedim(-1, 1), 13, 2.5).movedim(1, -1)
    for edit in (cartoon, blur):
        assert grain(restore(cat, edit)[0]) < grain(resized(edit, SIZE)) + 0.15 * grain(cat)
    noise = 0.08 * randn(1, 128, 128, 1, seed=1)
    left = resized(restore(cat, resized(cat, (128, 128)) + noise)[0] - cat + 0.5, (128, 128)) - 0.5
    assert (left * noise).mean() / noise.square().mean() > 0.6


@pytest.mark.parametrize(
    "paint", [(0.1, 0.3, 0.9), (0.6, 0.45, 0.35)], ids=["blue", "like its ground"]
)
def test_a_removed_thing_leaves_no_ghost(cat, paint):
    where = box(160, 320, 200, 360, SIZE)
    thing = torch.tensor(paint) + 0.1 * torch.sin(torch.arange(512.0)).view(-1, 1)
    source = cat.lerp(thing, where[..., None])
    result = restore(source, small(cat, TINT))[0]
    inside = (result - cat)[:, 160:320, 200:360]
    plain = (resized(resized(cat, (128, 128)), SIZE) - cat)[:, 160:320, 200:360]
    assert inside.norm() < 1.25 * plain.norm()
    assert (inside * torch.sin(torch.arange(200.0, 360)).view(-1, 1)).mean().abs() < 0.005


@pytest.mark.parametrize(
    ("mask", "shift"),
    [
        (box(200, 224, 300, 324, SIZE), (0.0, 0.1, 0.3)),
        (box(100, 260, 100, 260, SIZE), (0.0, 0.0, 0.06)),
        (box(0, 512, 0, 330, SIZE), (-0.1, 0.0, 0.3)),
        (box(60, 160, 60, 160, SIZE) + 0.15 * box(340, 440, 300, 400, SIZE), (0.0, 0.1, 0.4)),
    ],
    ids=["small", "low contrast", "most of the frame", "a faint one beside a strong one"],
)
def test_an_edit_survives_whole_and_its_tint_does_not(cat, mask, shift):
    answer = painted(cat, mask, shift)
    result = restore(cat, small(answer, TINT))[0]
    for level in mask[mask > 0].unique():
        made, wanted = ((p - cat)[mask == level].mean(0) for p in (result, answer))
        assert distance(made, wanted) < 0.2
    assert identical(result, cat, ~near(mask, 32)) > 0.9


def test_a_thin_line_over_fur_survives(cat):
    line = box(250, 254, 60, 450, SIZE)
    edit = resized(painted(cat, line, (-0.4, -0.4, -0.4)), (128, 128))
    drawn, plain = (
        (p - cat)[line > 0].mean() for p in (restore(cat, edit)[0], resized(edit, SIZE))
    )
    assert drawn < 0.85 * plain < 0


@pytest.mark.parametrize("shift", [(0.004, 0.0, -0.004), (0.03, 0.0, -0.03)])
def test_a_grade_survives_however_faint(cat, shift):
    result = restore(cat, small(painted(cat, torch.ones(1, *SIZE), shift)))[0]
    assert distance((result - cat).mean((0, 1, 2)), torch.tensor(shift)) < 0.2
    assert fine_detail(result, cat) > 0.95


def test_scope_overrides_the_guess(cat):
    tinted = small(painted(cat, box(100, 200, 100, 200, SIZE), (0.0, 0.0, 0.4)), TINT)
    kept = (restore(cat, tinted, scope="whole")[0] - cat)[:, 300:].mean((0, 1, 2))
    assert distance(kept, TINT.offset) < 0.1
    assert torch.equal(restore(cat, small(cat, TINT), scope="local")[0], cat)


@pytest.mark.parametrize("damage", ["JPEG", "grain", "flat sky"])
def test_artefacts_grain_and_flat_skies_are_no_edit(damage):
    source = photograph("rocket" if damage == "flat sky" else "coffee", *SIZE)
    mask = box(60, 180, 300, 420, SIZE)
    edit = small(answer := painted(source, mask, (-0.2, 0.3, 0.2)), TINT)
    if damage == "JPEG":
        to_picture(edit[0]).save(file := io.BytesIO(), "JPEG", quality=70)
        edit = torch.from_numpy(np.array(Image.open(file)))[None] / 255
    result = restore(source, edit + 0.012 * (damage == "grain") * randn(*edit.shape))[0]
    assert psnr(result, answer) > psnr(resized(edit, SIZE), answer) + 12
    assert identical(result, source, ~near(mask, 32)) > 0.9


def test_a_lost_border_comes_from_the_source_without_a_seam(cat):
    night = torch.from_numpy(world.styled(cat[0].numpy(), "night"))[None]
    zoomed = replace(DRIFT, scale=np.full(2, 1.03), shift=np.full(2, -0.055))
    error = (restore(cat, small(night, zoomed))[0] - night)[0, :, :60].square().mean((0, 2)).sqrt()
    assert error.max() < 0.012


@pytest.mark.parametrize("view", ["flipped", "turned", "another"])
def test_pictures_that_cannot_be_lined_up_are_only_scaled_and_the_node_says_so(
    cat, executor, remarks, view
):
    edit = resized(photograph("coffee", *SIZE) if view == "another" else cat, (128, 128))
    edit = rotate(edit.movedim(-1, 1), 8.0).movedim(1, -1) if view == "turned" else edit.flip(2)
    result, marked = executor.run("FrequencyRestore", source=cat, edited=edit)
    assert (result - resized(edit, SIZE)).abs().max() < 1e-4 and marked.min() == 1
    assert "could not be lined up" in remarks[0]


@pytest.mark.parametrize("side", [512, 256])
def test_an_edit_that_changed_nothing_returns_the_source(cat, side):
    result, marked = restore(cat, resized(cat, (side, side)))
    assert torch.equal(result, cat) and not marked.any()


@pytest.mark.parametrize("edit_has_alpha", [False, True])
def test_a_cut_outs_soft_rim_takes_a_change_of_tone_as_the_rest_does(cat, edit_has_alpha):
    clear = 1 - feathered(box(100, 400, 100, 400, SIZE), 24)
    source = cat * (clear[..., None] < 1)
    edit = torch.cat([0.4 * source, 1 - clear[..., None]], 3)[..., : 3 + edit_has_alpha]
    result = restore(source, F.avg_pool2d(edit.movedim(-1, 1), 4).movedim(1, -1), alpha=clear)[0]
    assert (result[..., :3] - 0.4 * cat)[(clear > 0.3) & (clear < 0.9)].abs().mean() < 0.04


def test_an_edit_that_cut_the_subject_out_gives_its_alpha(cat):
    alpha = box(32, 96, 32, 96)[..., None]
    result = restore(cat, torch.cat([resized(cat, (128, 128)), alpha], 3))[0]
    assert ((result[..., 3] > 0.5) == (box(128, 384, 128, 384, SIZE) > 0)).float().mean() > 0.999


def test_an_edit_that_did_not_move_is_not_moved(cat):
    assert register(cat[0], resized(cat, (128, 128))[0]) == IN_PLACE


@pytest.mark.parametrize("size", [(120, 160), (128, 176), (300, 400), (600, 800)])
def test_an_edit_of_any_size_or_a_slightly_different_shape(size):
    source, mask = photograph("coffee", 400, 300), box(60, 140, 220, 300, (300, 400))
    answer = painted(source, mask, (-0.3, 0.2, 0.3))
    width = round(300 * size[1] / size[0])
    wide = F.pad(answer.movedim(-1, 1), ((width - 400) // 2,) * 2 + (0, 0), "reflect").movedim(
        1, -1
    )
    result = restore(source, resized(wide, size))[0]
    assert psnr(result, answer) > 36 and identical(result, source, ~near(mask, 24)) > 0.95


def test_batches_lists_masks_and_alpha(cat, executor):
    edits = [small(painted(cat, box(100, 300, 100, 300, SIZE), (0.0, 0.0, b))) for b in (0.3, -0.2)]
    batch = restore(cat, torch.cat(edits))[0]
    assert torch.equal(
        torch.cat(executor.run("FrequencyRestore", source=cat, edited=tuple(edits))[0]), batch
    )
    left = box(0, 512, 0, 200, SIZE)
    masked = restore(cat, edits[0], mask=left, feather=0)[0]
    assert torch.equal(masked, torch.where(left[..., None] > 0, batch[:1], cat))
    clear = box(400, 512, 0, 512, SIZE)
    rgba = restore(cat, edits[0], alpha=clear)[0]
    assert torch.equal(rgba[..., 3], 1 - clear) and psnr(rgba[..., :3], batch[:1]) > 45


@pytest.mark.parametrize("size", [(16, 16), (16, 900), (901, 17)])
@pytest.mark.parametrize("flat", [False, True])
def test_odd_and_flat_pictures(size, flat):
    source = torch.full((1, *size, 3), 0.4) if flat else photograph("coffee", *size[::-1])
    assert psnr(restore(source, source / 2)[0], source / 2) > 35


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"source": torch.rand(2, 32, 32, 3)}, "source holds 2 pictures but edited holds 1"),
        ({"edited": torch.rand(1, 8, 32, 3)}, "edited is 32x8"),
        ({"mask": torch.zeros(1, 64, 64)}, "mask is blank"),
        ({"mask": box(3, 4, 3, 4, (32, 32))}, "holds only specks"),
        ({"scope": "some"}, "scope is 'some'"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(ValueError, match=message):
        call(
            "FrequencyRestore",
            **dict.fromkeys(["source", "edited"], torch.rand(1, 32, 32, 3)) | inputs,
        )


@pytest.mark.parametrize("seed", range(6))
def test_strips_join_to_torchs_own_resampling(seed):
    given, wanted = np.random.default_rng(seed).integers(1, 200, (2, 2)).tolist()
    maps = randn(3, *given)
    enlarger = Enlarger(maps, tuple(wanted), rows=7)
    joined = torch.cat([enlarger.strip(number) for number in range(len(enlarger.tops))], 1)
    assert (
        distance(joined, F.interpolate(maps[None], wanted, mode="bicubic", antialias=True)[0])
        < 1e-4
    )
