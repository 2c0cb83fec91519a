"""The look of a second picture."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from frequency_guided_diffusion.frequency.grade import is_graphic
from frequency_guided_diffusion.frequency.look import MOST_GAIN, match_look, measure
from frequency_guided_diffusion.nodes.host.evaluation import euler, sample
from frequency_guided_diffusion.nodes.host.prompts import Prompt
from tests import zoo
from tests.helpers import box, distance, photograph, randn, same, schedule
from tools.host.inprocess import call
from tools.scenes import tasks as scenes
from tools.scenes.measures import fine_detail, mismatch, plain_match
from tools.shapes import judge
from tools.shapes.model import conditioning
from tools.shapes.tasks import pictures
from tools.shapes.vae import thrifty_vae
from tools.shapes.world import LATENT_SCALE, Scene, random_scene, silhouette

RED, BLUE = (Scene("circle", *look, 100_002) for look in (("poster", "red"), ("neon", "blue")))
ALL = torch.ones(1, 32, 32)


def create(job, model, width=128, height=128, batch=1):
    canvas = call("EmptyLatentImage", width=width, height=height, batch_size=batch)
    return job.ksampler(
        model=model, latent_image=canvas, positive=conditioning(["star"], job.model), steps=8
    )


def disc(radius, ground, paint):
    y, x = torch.meshgrid(*[torch.arange(32) - 15.5] * 2, indexing="ij")
    inside = (y.hypot(x) < radius).float()
    return torch.tensor(ground).view(1, 4, 1, 1).lerp(torch.tensor(paint).view(1, 4, 1, 1), inside)


def matched(x, reference, palette=1.0, texture=1.0, graphic=True, factor=8):
    look, _ = measure(reference, ALL, factor, torch.tensor(graphic))
    return match_look(x, ALL, look, factor, palette, texture)


def ground(latent):
    return latent["samples"].flatten(2).median(2).values


@pytest.mark.parametrize("channels", [4, 16, 128])
def test_a_latent_has_its_own_look_and_flat_ones_do_no_harm(channels):
    x = F.avg_pool2d(randn(2, channels, 34, 34), 3, 1)
    assert distance(matched(x, x), x) < 1e-3
    assert matched(0 * x, x).isfinite().all() and matched(x, 0 * x).isfinite().all()


@pytest.mark.parametrize(("own", "theirs"), [(11, 5), (5, 11)])
def test_a_subject_of_another_size_and_the_opposite_hue_is_filled_on_an_even_ground(own, theirs):
    colours = [0.5, 0.0, 0.0, -1.0], [-1.0, 1.0, 0.0, -1.0]
    result = matched(disc(own, [0.0, 0.0, 0.0, 1.0], [1.0, -1.0, 0.0, 1.0]), disc(theirs, *colours))
    error = (result - disc(own, *colours)).norm(dim=1)[0]
    assert error[14:18, 14:18].max() < 0.35 and error[0].max() < 0.1


def test_a_photograph_is_not_turned_into_its_negative():
    source = LATENT_SCALE * thrifty_vae().encode(photograph("astronaut", 256, 256))
    result = matched(source, 2 * source.mean((2, 3), keepdim=True) - source.flip(2), graphic=False)
    first, second = ((x - x.mean((2, 3), keepdim=True)).flatten() for x in (result, source))
    assert F.cosine_similarity(first, second, 0) > 0.95


@pytest.mark.parametrize("factor", [8, 16])
def test_palette_and_texture_are_weighed_apart(factor):
    smooth = F.interpolate(randn(1, 4, 4, 4), 32, mode="bicubic")
    x, grainy = smooth + 0.1 * randn(1, 4, 32, 32), smooth + 2 + 0.4 * randn(1, 4, 32, 32, seed=1)
    palette, texture = (matched(x, grainy, *weights, factor=factor) for weights in ((1, 0), (0, 1)))
    assert palette.mean() - x.mean() > 1.8 and abs(texture.mean() - x.mean()) < 0.05
    grain = [(z - F.avg_pool2d(z, 3, 1, 1))[..., 2:-2, 2:-2].std() for z in (x, palette, texture)]
    assert grain[1] < 1.3 * grain[0] and grain[2] > 2 * grain[0]


def test_a_nearly_flat_prediction_is_not_blown_up():
    x = randn(1, 4, 32, 32)
    assert distance(matched(0.01 * x, x).std((2, 3)), 0.01 * MOST_GAIN * x.std((2, 3))) < 0.01


def test_what_lies_outside_a_region_has_no_say_in_its_look():
    x, left = randn(1, 4, 32, 32), box(0, 32, 0, 16, (32, 32))
    own, beside = (
        measure(latent, left, 8, torch.tensor(True))[0] for latent in (x, x + 9 * (1 - left))
    )
    assert distance(beside.ground, own.ground) < 1e-4
    assert distance(beside.moments, own.moments) < 1e-4


@pytest.mark.parametrize(("end", "guided"), [(0.0, False), (0.1, True)], ids=["whole", "stage"])
def test_the_last_step_is_left_to_the_model_only_if_it_ends_the_picture(flux, end, guided):
    model, predicted = flux.look(pictures([BLUE]), end_percent=1.0), []
    model.set_model_sampler_post_cfg_function(
        lambda a: predicted.append(a["denoised"]) or a["denoised"]
    )
    taken, noise = [], randn(1, 4, 16, 16)
    prompt = Prompt(flux.positive, flux.empty)
    sample(model, prompt, euler(), [0.9, 0.6, 0.3, end], 0 * noise, noise, on_step=taken.append)
    moved = [distance(a, b) > 1e-4 for a, b in zip(taken, predicted, strict=True)]
    assert moved == [True, True, guided]


def test_under_a_noise_mask_the_look_is_matched_within_it(flux):
    mask, blue = box(0, 128, 64, 128), pictures([BLUE])
    latent = call("SetLatentNoiseMask", samples=flux.latent, mask=box(0, 16, 8, 16, (16, 16)))
    plain, told = (
        flux.ksampler(model=flux.look(blue, mask=m), latent_image=latent, steps=3)
        for m in (None, mask)
    )
    assert distance(plain, told) < 1e-4


def test_of_two_looks_the_later_node_has_the_last_word(flux):
    red, blue = pictures([RED, BLUE]).split(1)
    taken, noise = [], randn(1, 4, 16, 16)
    model, prompt = flux.look(blue, model=flux.look(red)), Prompt(flux.positive, flux.empty)
    sample(model, prompt, euler(), [0.9, 0.6, 0], 0 * noise, noise, on_step=taken.append)
    wanted = ground({"samples": flux.vae.encode(blue)})
    assert distance(ground({"samples": taken[0] / LATENT_SCALE}), wanted) < 0.1


def test_one_reference_for_all_or_one_each_at_any_size(both):
    wide = F.interpolate(pictures([RED, BLUE]).movedim(-1, 1), (99, 150)).movedim(1, -1)
    for image, looks in ((wide, [RED, BLUE]), (wide[1:], [BLUE, BLUE])):
        result = create(both, both.look(image), batch=2)
        wanted = [replace(look, shape="star") for look in looks]
        assert judge.score(LATENT_SCALE * result["samples"], wanted)["obeyed"] == 1
    with pytest.raises(ValueError, match="image holds 2 pictures but the latent holds 3"):
        create(both, both.look(wide), batch=3)


def test_image_mask_picks_the_part_to_take_the_look_from(flux):
    pair = torch.cat(list(pictures([RED, BLUE])), 1)[None]
    for look, left in ((RED, 0), (BLUE, 128)):
        model = flux.look(pair, image_mask=box(0, 128, left, left + 128, (128, 256)))
        seen = judge.score(
            LATENT_SCALE * create(flux, model)["samples"], [replace(look, shape="star")]
        )
        assert seen["obeyed"] == 1


def test_two_regions_take_two_looks(job):
    """The shapes model knows only even backdrops, so this reads the last guided prediction."""
    red, blue = pictures([RED, BLUE]).split(1)
    left, seen = box(0, 128, 0, 128, (128, 256)), []
    model = job.look(blue, model=job.look(red, mask=left), mask=1 - left)
    canvas = torch.zeros(1, 4, 16, 32)
    inputs = (
        Prompt(conditioning(["star"]), job.empty),
        euler(),
        schedule(job, steps=12).tolist(),
        canvas,
    )
    sample(model, *inputs, randn(*canvas.shape), on_step=seen.append)
    for half, look in zip(seen[-2].split(16, dim=3), (red, blue), strict=True):
        assert (
            distance(
                ground({"samples": half / LATENT_SCALE}), ground({"samples": job.vae.encode(look)})
            )
            < 0.05
        )


def test_it_acts_beside_a_controlnet_under_a_wired_replay(job):
    control = {"control_net": zoo.controlnet(), "image": job.image, "strength": 0.2}
    positive, _ = call(
        "ControlNetApplyAdvanced", positive=job.positive, negative=job.empty, **control
    )
    (trajectory, sampler, sigmas), blue = job.ddpm(steps=8), pictures([BLUE])
    structure, wanted = (
        job.align(model=job.inject(trajectory)),
        ground({"samples": job.vae.encode(blue)}),
    )
    free, styled = (
        distance(ground(job.custom(sampler, sigmas, model=m, positive=positive)), wanted)
        for m in (structure, job.look(blue, model=structure))
    )
    assert styled < free / 2


@pytest.mark.parametrize("name", ["SDXL", "Flux.2", "Qwen-Image", "Chroma Radiance"])
def test_it_acts_on_every_kind_of_latent(name):
    job = zoo.job_for(name)
    assert 1e-2 < distance(job.ksampler(model=job.look(job.image[:, :48])), job.ksampler()) < 10


@pytest.mark.parametrize("keep", ["structure", "layout", "contours"])
@pytest.mark.parametrize(
    "mask", [None, box(0, 128, 0, 128) - box(0, 8, 0, 8)], ids=["whole", "masked"]
)
@pytest.mark.usefixtures("resampled")
def test_translate_takes_a_look_without_reading_again(flux, passes, keep, mask, request):
    if keep == "contours" and mask is not None:
        reason = "this source's large outline breaks up under the filled look, and is misread"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    inputs = {"keep": keep, "mask": mask, "positive": conditioning(["circle"], flux.model)}
    plain = flux.translate(**inputs)[0]
    passes.clear()
    assert same(flux.translate(**inputs, look=pictures([RED]), look_strength=0.0)[0], plain)
    sampling = sum(passes)
    for look in (RED, BLUE):
        passes.clear()
        result = flux.translate(**inputs, look=pictures([look]))[0]
        assert sum(passes) == sampling
        assert judge.score(LATENT_SCALE * result["samples"], [look])["color"] == 1
    assert (
        0
        < distance(flux.translate(**inputs, look=pictures([BLUE]), look_strength=0.1)[0], plain)
        < distance(result, plain)
    )


def cut_out(image, ground):
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, image.shape[1])] * 2, indexing="ij")
    return torch.where((y.hypot(x) < 0.66)[..., None], image, ground)


def test_the_bands_part_at_the_same_picture_detail_in_pixel_space():
    wave = torch.sin(torch.arange(32) * torch.pi / 4).expand(1, 4, 32, 32)  # 8 latent pixels long
    fine = [measure(wave, ALL, f, torch.tensor(False))[1][0].std() / wave.std() for f in (1, 8)]
    assert fine[0] > 0.9 and fine[1] < 0.25


def test_photographs_are_not_graphics_and_shapes_are():
    portrait = cut_out(photograph("astronaut", 256, 256), 1.0)
    photographs = [photograph(name, 256, 256) for name in ("rocket", "chelsea", "coffee")]
    sepia = portrait.mean(3, keepdim=True) * torch.tensor([1.0, 0.8, 0.6])
    photographs += [portrait, sepia, cut_out(photographs[2], 0.0)]
    assert not any(is_graphic(picture[0]) for picture in photographs)
    assert all(map(is_graphic, pictures([random_scene(seed) for seed in range(100_000, 100_030)])))


@pytest.mark.parametrize(
    ("source", "look"),
    [
        ("astronaut", "rocket"),
        ("chelsea", "astronaut"),
        ("coffee", "chelsea"),
        ("rocket", "coffee"),
    ],
)
def test_a_photograph_keeps_its_detail_and_is_matched_as_closely_as_by_a_plain_match(source, look):
    job, image, reference = (
        scenes.restyle(1).job(),
        *(photograph(n, 384, 384) for n in (source, look)),
    )
    result = job.translate(image=image, look=reference, positive=job.described)[1]
    assert fine_detail(result, image) >= 0.8
    ours, plain = (mismatch(p, reference) for p in (result, plain_match(image, reference)))
    assert ours <= plain + 0.01


def test_a_portrait_on_white_in_the_look_of_a_cup_on_black_is_no_negative():
    job, portrait = scenes.restyle(1).job(), cut_out(photograph("astronaut", 256, 256), 1.0)
    cup = cut_out(photograph("coffee", 256, 256), 0.0)
    result = job.translate(image=portrait, look=cup, positive=job.described)[1]
    assert torch.stack([p.mean(3).flatten() for p in (result, portrait)]).corrcoef()[0, 1] > 0.85


def test_a_green_circle_in_the_look_of_a_large_red_cross_is_red(both):
    circles = [Scene("circle", "watercolor", "green", 100_000 + n) for n in range(3)]
    cross = max(
        (Scene("cross", "poster", "red", seed) for seed in range(100_000, 100_200)),
        key=lambda scene: silhouette(scene).sum(),
    )
    inputs = {"image": pictures(circles), "positive": conditioning(["circle"], both.model)}
    result = both.translate(**inputs, look=pictures([cross]), steps=8)[0]["samples"]
    assert judge.score(LATENT_SCALE * result, [cross] * 3)["color"] == 1


def test_no_seed_burns_on_an_empty_latent(job):
    """A burnt star is hollow, and its latent is rougher than a clean one's 0.55."""
    look = pictures([Scene("circle", "watercolor", "green", 100_000 + n) for n in (0, 4, 5)])
    canvas = call("EmptyLatentImage", width=128, height=128, batch_size=30)
    inputs = {"positive": conditioning(["a star"]), "latent_image": canvas, "steps": 20, "cfg": 7.5}
    stars = job.ksampler(model=job.look(look.repeat(10, 1, 1, 1)), **inputs)["samples"]
    assert (stars[..., 6:10, 6:10].mean((2, 3)) - ground({"samples": stars})).norm(dim=1).min() > 3
    assert (LATENT_SCALE * stars.diff(dim=3)).square().mean((1, 2, 3)).sqrt().max() < 0.7


@pytest.mark.parametrize("kind", ["graphic", "photograph"])
def test_look_strength_is_about_the_share_of_the_way(flux, kind):
    image, look = pictures([replace(RED, style="sketch")]), pictures([BLUE])
    if kind == "photograph":
        image, look = photograph("chelsea", 128, 128), photograph("rocket", 128, 128)
    inputs = {"image": image, "look": look, "positive": conditioning(["circle"], flux.model)}
    none, some, full = (
        flux.translate(**inputs, look_strength=s)[1].mean((1, 2)) for s in (0, 0.3, 1)
    )
    assert 0.15 < (some - none).norm() / (full - none).norm() < 0.45


def test_a_look_that_is_switched_off_is_not_refused_under_style(flux):
    assert same(
        flux.translate(keep="style", look=flux.image, look_strength=0.0)[0],
        flux.translate(keep="style")[0],
    )


def test_a_looks_transparent_pixels_do_not_count(flux):
    visible = box(0, 128, 0, 64)[..., None]
    looks = [
        torch.cat(
            [photograph("coffee", 128, 128).lerp(torch.tensor(hidden), 1 - visible), visible], 3
        )
        for hidden in (0.0, 1.0)
    ]
    assert same(*(create(flux, flux.look(look)) for look in looks))
    results = [flux.translate(look=look)[1] for look in looks]
    assert torch.equal(*results) and mismatch(results[0], looks[0][:, :, :64, :3]) < 0.03


def test_a_blank_image_mask_in_a_batch_leaves_its_picture_unguided(flux):
    masks = torch.cat([torch.ones(1, 128, 128), torch.zeros(1, 128, 128)])
    model = flux.look(pictures([RED, BLUE]), image_mask=masks)
    guided, plain = (create(flux, m, batch=2)["samples"] for m in (model, flux.model))
    assert distance(guided[1], plain[1]) < 1e-4 < 0.1 < distance(guided[0], plain[0])
