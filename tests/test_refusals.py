"""Bad input is refused before any work, by name."""

import pytest
import torch

from frequency_guided_diffusion.frequency import limits
from tests import zoo
from tests.helpers import each_guide, select, with_latent
from tools.host.inprocess import call

HUGE = {"samples": torch.ones(1).expand(64, 4, 512, 512)}


@pytest.mark.parametrize("inversion", ["ddim", "ddpm"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"steps": 1001}, "steps is 1001. Use 1 to 1000"),
        ({"steps": 0}, "steps is 0"),
        ({"latent": HUGE, "steps": 50}, "above the limit of 4 GiB. Use fewer steps"),
        ({"latent": {"samples": torch.zeros(1, 4, 8, 8)}}, "latent is empty"),
        ({"latent": {"samples": torch.ones(1, 16, 8, 8)}}, "model takes 4 channels"),
        ({"latent": {"samples": torch.ones(1, 4, 80)}}, "latent holds audio"),
        ({"latent": {"samples": torch.full((1, 4, 8, 8), torch.nan)}}, "latent holds NaN"),
    ],
)
def test_inversions(job, passes, inversion, inputs, message):
    with pytest.raises(ValueError, match=message):
        getattr(job, inversion)(**inputs)
    assert not passes


@pytest.mark.parametrize("inversion", ["ddim", "ddpm"])
def test_a_model_that_overflows_gives_an_error_and_no_trajectory(job, inversion):
    model = job.model.clone()
    model.set_model_output_block_patch(lambda h, skip, _: (h * torch.inf, skip))
    with pytest.raises(ValueError, match="model's output holds NaN"):
        getattr(job, inversion)(model=model, steps=2)


def test_too_many_sigmas(job):
    with pytest.raises(ValueError, match="sigmas asks for 5000 steps"):
        job.ddpm(sigmas=torch.linspace(14, 0, 5001))


def test_features_past_the_limit_stop_before_any_pass(job, passes, monkeypatch, executor):
    trajectory = job.ddpm(steps=40)[0]
    passes.clear()
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(ValueError, match=r"The features would take.*fewer steps"):
        job.inject(trajectory, blocks="4")
    with pytest.raises(ValueError, match=r"At item 2 of 2: The features would take"):
        executor.run("FrequencyTranslate", **job.translating(), keep=("style", "structure"))
    assert not passes


@pytest.mark.parametrize(
    "blocks", ["6", "-1", "3-2", "1-9", "2.5", "two", ",", "3; __import__('os')", "9" * 5000]
)
def test_blocks_that_the_model_lacks(job, blocks):
    with pytest.raises(ValueError, match=r"blocks is .*numbers from 0 to 5"):
        job.inject(job.ddpm(steps=1)[0], blocks=blocks)


@each_guide
def test_windows_and_masks(job, guide):
    with pytest.raises(ValueError, match=r"start_percent .* must be below end_percent"):
        guide(job, start_percent=0.5, end_percent=0.5)
    with pytest.raises(ValueError, match="mask holds NaN"):
        guide(job, mask=torch.full((1, 8, 8), torch.nan))


def test_settings_that_would_guide_nothing(job):
    trajectory = job.ddpm(denoise=0.3)[0]
    for above, up_to in ((40, 20), (5, 6), (127, 128)):
        with pytest.raises(ValueError, match=r"above .*up_to"):
            job.ksampler(model=job.substitute(trajectory, band="custom", above=above, up_to=up_to))
    with pytest.raises(ValueError, match="nothing is guided"):
        call(
            "LowFreqAdaINSampler",
            trajectory=trajectory,
            sampler=select("euler"),
            adain=0.0,
            band_end_percent=0.0,
        )
    with pytest.raises(ValueError, match="covers no step"):
        inputs = {"trajectory": trajectory, "sampler": select("euler"), "adain": 0.0}
        job.custom(call("LowFreqAdaINSampler", **inputs), job.ddpm(denoise=0.3)[2])
    with pytest.raises(ValueError, match="radius is above every frequency"):
        job.inject(with_latent(job, 1, 4, 10, 10).ddpm()[0], radius=11.0)
    with pytest.raises(ValueError, match="covers no step"):
        job.inject(trajectory, end_percent=0.2)


def test_a_picture_smaller_than_a_latent_pixel(job):
    with pytest.raises(ValueError, match=r"image is 128x5. Scale it"):
        job.align(image=job.image[:, :5])


def zeroed(job):
    return {"negative": call("ConditioningZeroOut", conditioning=job.positive), "source": None}


def black_logo(job):
    return {"image": 0 * job.image}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"strength": 1.5}, r"strength is 1.5. Use 0.0 to 1.0"),
        ({"strength": float("nan")}, r"strength is nan"),
        ({"seed": -1}, r"seed is -1. Use 0 to"),
        ({"max_megapixels": -2.0}, r"max_megapixels is -2.0. Use 0.0 to 16.0"),
        ({"look_strength": 2.0}, r"look_strength is 2.0"),
        ({"keep": "colour"}, r"keep is 'colour'. Use one of: structure"),
        ({"image": torch.zeros(0, 64, 64, 3)}, r"image is an empty batch"),
        ({"image": torch.rand(1, 4, 64, 3)}, r"image is 64x4"),
        ({"image": torch.full((1, 64, 64, 3), torch.nan)}, r"image holds NaN"),
        (
            {"image": torch.rand(2, 64, 64, 3), "mask": torch.ones(3, 64, 64)},
            r"mask holds 3 pictures but image holds 2",
        ),
        (
            {"image": torch.rand(2, 64, 64, 3) / torch.tensor([1, 0]).view(2, 1, 1, 1)},
            r"Picture 2 of",
        ),
        ({"alpha": torch.ones(3, 128, 128)}, r"alpha holds 3 pictures but image holds 1"),
        (dict.fromkeys(["mask", "alpha"], torch.ones(1, 8, 8)), r"mask and alpha are the same"),
        ({"sigmas": torch.tensor([1e20, 1.0, 0.0]), "keep": "style"}, r"sigmas begin at 1e\+20"),
        ({"mask": torch.zeros(1, 128, 128)}, r"mask is blank"),
        ({"mask": torch.zeros(0, 128, 128)}, r"mask is blank"),
        ({"sigmas": torch.tensor([0.0, 1.0])}, r"sigmas must fall to 0"),
        ({"sigmas": torch.tensor([])}, r"sigmas asks for 0 steps"),
        ({"look": torch.rand(2, 64, 64, 3)}, r"look holds 2 pictures but image holds 1"),
        ({"look": torch.rand(1, 64, 64, 3), "keep": "style"}, r"look asks.*keep is 'style'"),
        ({"look": torch.rand(1, 64, 64, 3), "keep": "appearance"}, r"disconnect look"),
        (
            {"image": torch.rand(99, 8, 8, 3), "max_megapixels": 0.0, "steps": 900},
            r"above the limit of 4 GiB. Lower steps or max_megapixels",
        ),
        (lambda job: {"vae": zoo.image_vae(16)}, r"vae makes latents of 16 channels.*takes 4"),
        (zeroed, r"source is not connected.*negative.*zeroed"),
        (black_logo, r"image is one flat colour.*transparency"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_translate(job, passes, inputs, message):
    with pytest.raises(ValueError, match=message):
        job.translate(**inputs(job) if callable(inputs) else inputs)
    assert not passes


def test_a_list_is_checked_whole_before_any_work(job, executor, passes):
    for inputs, message in (
        ({"image": ()}, "image is an empty list"),
        ({"strength": (0.5, 7.0)}, "At item 2 of 2: strength is 7.0"),
        ({"image": (job.image, job.image[:, :4])}, "At item 2 of 2: image is 128x4"),
    ):
        with pytest.raises(ValueError, match=message):
            executor.run("FrequencyTranslate", **job.translating() | inputs)
    assert not passes


def test_a_latent_that_overflows_under_the_adain_sampler_is_named(job):
    sampler = call("LowFreqAdaINSampler", trajectory=job.ddpm()[0], sampler=select("euler"))
    with pytest.raises(ValueError, match=r"latent overflowed.*sigmas"):
        job.custom(sampler, torch.tensor([1e20, 1e19, 0.0]))
