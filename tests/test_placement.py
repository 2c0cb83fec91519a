"""Whatever is lined up with the picture follows it into a scaled crop."""

from functools import partial

import pytest
import torch

from frequency_guided_diffusion.frequency.frame import Box
from frequency_guided_diffusion.nodes.host.placement import View, framed
from frequency_guided_diffusion.nodes.host.prompts import Prompt
from tests import zoo
from tests.helpers import box, distance, photograph, randn
from tools.host.inprocess import call
from tools.shapes.model import conditioning

AREA = 1 / 64  # 128x128, in megapixels
CROP = View((1,), Box(128, 256, 256, 256), (128, 128), batch=2, picture=(512, 512))


def on_crop(**extras):
    return [e for _, e in framed(Prompt([[torch.zeros(1, 1, 1), extras]], []), CROP, 8).positive]


def beside(prompt, words, **area):
    placed = call("ConditioningSetArea", conditioning=conditioning([words]), **area)
    return call("ConditioningCombine", conditioning_1=prompt, conditioning_2=placed)


@pytest.mark.parametrize(
    ("area", "expected"),
    [
        ((8, 16, 24, 40), [{"area": (4, 8, 4, 4)}]),
        (("percentage", 0.125, 0.25, 0.375, 0.625), [{"area": (4, 8, 4, 4)}]),
        (("percentage", 1.0, 0.125, 0.25, 0.0, 0.375, 0.625), [{"area": (4, 8, 4, 4)}]),
        ((64, 40, 0, 0), [{"area": (16, 4, 0, 0)}]),
        ((64, 64, 0, 0), [{}]),
        ((64, 32, 0, 0), []),
    ],
    ids=["pixels", "shares", "video", "in part", "all over", "outside"],
)
def test_areas(area, expected):
    assert on_crop(area=area) == expected


def test_masks_and_gligen_boxes():
    masks = randn(2, 128, 128)
    boxes = [("inside", 8, 16, 24, 40), ("outside", 8, 8, 0, 0)]
    (extras,) = on_crop(mask=masks, gligen=("position", None, boxes))
    assert torch.equal(extras["mask"], masks[1:, 32:96, 64:])
    assert extras["gligen"][2] == [("inside", 4, 8, 4, 4)]


def test_a_chain_of_hints_is_fitted_to_the_picture_as_the_host_would_and_then_cropped():
    wide, square = randn(1, 3, 256, 400), randn(2, 3, 256, 256)
    first, second = (zoo.controlnet().copy().set_cond_hint(hint) for hint in (wide, square))
    (extras,) = on_crop(control=second.set_previous_controlnet(first))
    assert torch.equal(extras["control"].cond_hint_original, square[1:, :, 64:192, 128:])
    earlier = extras["control"].previous_controlnet
    assert torch.equal(earlier.cond_hint_original, wide[..., 64:192, 200:328])
    assert second.cond_hint_original is square


def test_an_area_in_pixels_lands_where_it_did_before_the_picture_was_scaled(job):
    image = photograph("chelsea", 256, 256)
    translate = partial(job.translate, image=image, max_megapixels=AREA, keep="style", cfg=1.0)
    prompt = beside(job.empty, "red", x=128, y=0, width=128, height=256)
    moved = (
        translate(positive=prompt)[0]["samples"] - translate(positive=job.empty)[0]["samples"]
    ) ** 2
    assert moved[..., 8:].sum() > 3 * moved[..., :8].sum()


def test_a_hinted_crop_equals_the_same_edit_of_that_crop_and_is_read_once(job, passes):
    image, hint = photograph("coffee", 400, 300), photograph("chelsea", 400, 300)
    mask, crop = box(100, 180, 200, 280, (300, 400)), Box(76, 176, 128, 128)

    def edited(image, hint, mask, words="neon"):
        inputs = {"control_net": zoo.controlnet(), "image": hint, "strength": 0.5}
        prompts = call(
            "ControlNetApplyAdvanced", positive=job.positive, negative=job.empty, **inputs
        )
        wired = {"positive": prompts[0], "source": prompts[1], "image": image, "mask": mask}
        first = job.translate(**wired, max_megapixels=AREA)[1]
        passes.clear()
        job.translate(**wired | {"positive": conditioning([words])}, max_megapixels=AREA)
        assert sum(passes) == 6
        return first

    assert (
        distance(crop.of(edited(image, hint, mask)), edited(*map(crop.of, (image, hint, mask))))
        < 1e-5
    )


def test_paint_that_no_area_prompt_covers_is_refused(job, passes):
    corner = beside([], "red", x=0, y=0, width=64, height=64)
    inputs = {"image": photograph("coffee", 400, 300), "mask": box(200, 260, 300, 360, (300, 400))}
    with pytest.raises(ValueError, match="positive has only prompts with an area"):
        job.translate(**inputs, positive=corner, max_megapixels=AREA)
    masked = call(
        "ConditioningSetMask", conditioning=job.empty, mask=box(0, 9, 0, 9), set_cond_area="default"
    )
    with pytest.raises(ValueError, match="negative has only prompts with an area or a mask"):
        job.translate(**inputs, negative=masked, max_megapixels=AREA)
    assert not passes
