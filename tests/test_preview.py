"""Frequency Band Preview."""

import psutil
import pytest
import torch
from PIL import Image

from tests.helpers import randn
from tools.benchmarks.meter import measure
from tools.host.inprocess import BASE, OURS, call, defaults

NODE = "FrequencyBandPreview"


def test_it_shows_the_band_the_spectrum_and_the_edges():
    image = torch.zeros(1, 512, 512, 4)
    image[:, 128:384, 128:384] = 1

    def preview(band, **widgets):
        panels, edges = call(NODE, image=image, band=band, **widgets)
        kept, spectrum = panels[0].split(512, dim=1)
        return kept, (spectrum[..., 0] > spectrum[..., 2])[::8, ::8], edges[0]

    kept, lit, edges = preview("custom", above=0.0, up_to=40.0)
    assert torch.equal(lit, torch.arange(64)[:, None] + torch.arange(64) <= 40)
    assert kept[256, 256].min() > 0.9 and 0.2 < kept[256, 128, 0] < 0.8
    assert edges[256, 126:130].all() and not edges[200:300, 200:300].any()
    kept, lit, _ = preview("style")
    assert lit.sum() == 81 and lit[32, 32]
    assert preview("high")[0].mean().item() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "widgets", [{"band": "custom", "above": 0.0, "up_to": 128.0}, {"band": "style", "radius": 46.0}]
)
def test_the_widest_band_returns_the_picture(widgets):
    image = randn(2, 79, 109, 3).sigmoid()
    assert torch.equal(call(NODE, image=image, **widgets)[0][:, :, :109], image)


@pytest.mark.parametrize(
    ("band", "above", "up_to"), [("low", 0.0, 80.0), ("mid", 5.0, 80.0), ("high", 5.0, 128.0)]
)
def test_each_preset_is_the_custom_band_that_the_help_gives(band, above, up_to):
    image = randn(1, 128, 192, 3).sigmoid()
    custom, _ = call(NODE, image=image, band="custom", above=above, up_to=up_to)
    assert torch.equal(call(NODE, image=image, band=band)[0], custom)


@pytest.mark.parametrize("shape", [(2, 79, 109, 1), (1, 8, 3000, 3)])
def test_it_takes_any_picture(executor, shape):
    panels, edges = executor.run(NODE, image=torch.zeros(shape))
    assert panels.shape == (shape[0], shape[1], 2 * shape[2], 3) and panels.isfinite().all()
    assert edges.shape == shape[:3] and not edges.any()


def test_a_large_picture_takes_little_more_memory_than_its_outputs():
    inputs = defaults(NODE) | {"image": torch.rand(1, 4096, 4096, 3), "band": "mid"}
    before, results = psutil.Process().memory_info().rss / 2**30, []
    cost = measure(lambda: results.append(OURS[NODE].execute(**inputs)), psutil.Process().pid)
    assert cost.peak - before < 0.9  # GiB, of which the outputs are 0.44
    assert results[0].args[0].shape == (1, 4096, 8192, 3)
    with Image.open(BASE / "temp" / results[0].ui.values[0]["filename"]) as shown:
        assert shown.size == (3 * 1024, 1024 + 146)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 8, 16385, 3), "image is 16385x8. Scale it to at most 16384"),
        ((147, 1024, 1024, 3), r"image \(147 of 1024x1024\).*limit of 4 GiB. Scale image"),
    ],
)
def test_a_picture_beyond_the_limits_is_refused_unread(shape, message):
    with pytest.raises(ValueError, match=message):
        call(NODE, image=torch.empty(shape, device="meta"))  # reading its values would raise


def test_a_linked_value_out_of_range_is_refused():
    with pytest.raises(ValueError, match=r"up_to is -1\.0\. Use 0\.0 to 128"):
        call(NODE, image=torch.zeros(1, 8, 8, 3), band="custom", above=0.0, up_to=-1.0)


def test_a_small_pictures_panels_are_shown_large_and_each_has_a_caption():
    result = OURS[NODE].execute(**defaults(NODE), image=torch.zeros(1, 128, 128, 3))
    with Image.open(BASE / "temp" / result.ui.values[0]["filename"]) as shown:
        assert shown.width == 3 * 384
        for left in (0, 384, 768):
            assert shown.crop((left, 0, left + 384, shown.height - 384)).getextrema()[0] == (
                40,
                255,
            )
