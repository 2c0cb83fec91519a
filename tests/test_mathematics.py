"""Seeded properties of frequency/, on random shapes."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import torch
import torch.nn.functional as F

from frequency_guided_diffusion.frequency.alignment import align, edge_mask, grey, step_share
from frequency_guided_diffusion.frequency.bands import Band, substitute
from frequency_guided_diffusion.frequency.colour import adain, match_covariance
from frequency_guided_diffusion.frequency.inversion import (
    ddim_invert,
    draw_noises,
    logarithmic_sigmas,
)
from frequency_guided_diffusion.frequency.lean_backward import largest_tile, tiled
from frequency_guided_diffusion.frequency.linear_decoder import LinearDecoder, fit_linear_decoder
from frequency_guided_diffusion.frequency.replay import Stepping
from frequency_guided_diffusion.frequency.schedule import NoiseSchedule, steps_within
from frequency_guided_diffusion.frequency.trajectory import Trajectory
from tests.helpers import distance, photograph, randn
from tools.paths import ROOT

SCHEDULES = [NoiseSchedule(False, 14.6), NoiseSchedule(True, 1.0), NoiseSchedule(True, 1.0, 8.0)]
each_transform = pytest.mark.parametrize("transform", ["dct", "fft", "mirrored"])


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def x(rng):
    shape = [*rng.integers(1, 4, rng.integers(2, 4)), *rng.integers(1, 70, 2)]
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


@each_transform
def test_bands_sum_to_the_input(transform, x, rng):
    a, b = sorted(rng.uniform(0, 60, 2))
    bands = Band(transform, 64, up_to=a), Band(transform, 64, a, b), Band(transform, 64, above=b)
    assert distance(sum(band(x) for band in bands), x) < 1e-5
    assert (sum(band.mask(*x.shape[-2:]).int() for band in bands) == 1).all()


@each_transform
def test_transforms_invert_and_keep_energy(transform, x):
    assert distance(Band(transform, 64, up_to=200)(x), x) < 1e-5
    assert Band(transform, 64).spectrum(x).norm().item() == pytest.approx(x.norm().item(), rel=1e-5)


def test_bands_agree_with_scipy_and_numpy(x, rng):
    dct, fft = (Band(t, 64, *sorted(rng.uniform(0, 60, 2))) for t in ("dct", "fft"))
    size, options = x.shape[-2:], {"axes": (-2, -1), "norm": "ortho"}
    cosines = scipy.fft.dctn(x.numpy(), **options) * dct.mask(*size).numpy()
    waves = np.fft.fft2(x.numpy()) * fft.mask(*size).numpy()
    np.testing.assert_allclose(dct(x), scipy.fft.idctn(cosines, **options), atol=2e-5)
    np.testing.assert_allclose(fft(x), np.fft.ifft2(waves).real, atol=2e-5)


@each_transform
def test_substitution_takes_the_band_and_only_the_band(transform, x):
    band, reference = Band(transform, 64, up_to=20), randn(*x.shape)
    mixed = substitute(x, reference, band)
    torch.testing.assert_close(band(mixed), band(reference), atol=2e-5, rtol=0)
    torch.testing.assert_close(mixed - band(mixed), x - band(x), atol=2e-5, rtol=0)
    assert torch.equal(substitute(x, x, band), x)


def test_thresholds_scale_per_axis():
    mask = Band("dct", 64, up_to=10).mask(32, 128)
    assert (mask[:, 0].sum(), mask[0].sum()) == (6, 21)


@pytest.mark.parametrize("channels", [4, 16])
def test_covariance_is_matched(channels, rng):
    mixing = torch.eye(channels) + 0.2 * randn(channels, channels, seed=int(rng.integers(99)))
    reference = torch.einsum("dc,bchw->bdhw", mixing, randn(2, channels, 20, 24)) + 1
    matched = match_covariance(randn(2, channels, 20, 24, seed=1), reference)
    for item, wanted in zip(matched.flatten(2), reference.flatten(2), strict=True):
        assert distance(item.cov(), wanted.cov()) < 1e-3
        assert distance(item.mean(1), wanted.mean(1)) < 1e-4


@pytest.mark.parametrize("channels", [4, 16, 128])
def test_a_latent_of_few_colours_matches_itself(channels):
    x = randn(1, channels, 1, 1) * randn(1, 1, 32, 32).sign() + 0.01 * randn(
        1, channels, 32, 32, seed=1
    )
    assert distance(match_covariance(x, x), x) < 1e-4


@pytest.mark.parametrize("match", [adain, match_covariance])
def test_colour_matching_survives_flat_latents_and_keeps_equal_ones(match, x):
    flat = torch.ones_like(x)
    assert match(flat, x).isfinite().all()
    assert match(flat * 0, flat * 0).isfinite().all()
    assert distance(match(x, flat), flat) < 0.05
    assert distance(match(x, x), x) < 1e-2


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_inversion_converges_on_the_exact_flow_of_gaussian_data(schedule):
    def denoise(x, sigma):
        signal, noise = schedule.signal(float(sigma[0])), schedule.noise(float(sigma[0]))
        return x * signal / (signal**2 + noise**2)

    def error(steps, second_order):
        source, sigmas = randn(1, 4, 3, 3), logarithmic_sigmas(schedule, steps)
        noise = ddim_invert(denoise, source, schedule, sigmas, second_order)[0]
        spread = np.hypot(schedule.signal(sigmas[0]), schedule.noise(sigmas[0]))
        return distance(schedule.noised(source, noise, sigmas[0]), spread * source)

    assert error(40, True) < 0.015
    assert error(20, True) < error(20, False) / 3


def test_independent_noise_keeps_unit_variance_at_any_level(rng):
    noises = randn(3, 1, 4, 64, 64)
    trajectory = Trajectory("", SCHEDULES[0], noises[0] * 0, (8.0, 2.0, 1.0), noises, noises)
    sigma = rng.uniform(0.1, 14)
    assert trajectory.at(sigma).std().item() == pytest.approx(sigma, rel=0.03)
    assert torch.equal(trajectory.at(2.0), 2 * noises[1])


def test_the_ghost_goes_where_the_picture_moved():
    change, residual = torch.zeros(1, 4, 8, 24), randn(1, 4, 8, 24)
    change[..., 8:16], change[..., 16:] = 0.5, 3
    ghost = residual + Stepping(ghost_filter=True).filtered(change, residual, change) - change
    for columns, left in ((slice(6), 1.0), (slice(9, 14), np.exp(-1)), (slice(16, 24), 0.0)):
        assert (ghost - left * residual)[..., columns].abs().max() < 1e-3


@pytest.mark.parametrize(
    ("strong", "faint", "side", "left"),
    [(2.0, 0.1, 4, 0.0), (0.4, 0.04, 4, 1.0), (4.0, 1.2, 2, 1.0), (1.0, 0.3, 12, 1.0)],
    ids=["drift", "beside a subtle edit", "a second edit", "a change of the whole picture"],
)
def test_only_a_faint_change_beside_a_strong_local_one_is_drift(strong, faint, side, left):
    change = torch.full((1, 4, 24, 24), faint)
    change[..., :side, :side] = strong
    kept = Stepping(drift_filter=1.0).filtered(change, 0 * change, change) / change
    assert torch.equal(Stepping(drift_filter=1.0).filtered(change, change, 1 + 0 * change), change)
    assert kept[0, 0, 0, 0] > 0.95 and kept[0, 0, -1, -1].item() == pytest.approx(left, abs=0.05)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_flowedits_step_is_eulers_on_the_difference_from_the_source(schedule):
    source, noises, apart, change = randn(1, 4, 3, 3), randn(2, 1, 4, 3, 3), 0.3, torch.tensor(0.7)
    path = Trajectory("", schedule, source, (0.8, 0.5), noises)
    x = Stepping(ancestral=False).step(path, path.at(0.8) + apart, change, 0.8, 0.5)
    assert distance(x, path.at(0.5) + apart + (0.5 - 0.8) * (apart - change) / 0.8) < 1e-6


@pytest.mark.parametrize("levels", [1, 4, 5])
def test_antithetic_noise_comes_in_opposite_pairs(levels):
    free, paired = (draw_noises(randn(1, 4, 3, 3), levels, 0, [0], a) for a in (False, True))
    assert torch.equal(paired[::2], free[::2]) and torch.equal(
        paired[1::2], -free[: levels - 1 : 2]
    )


def test_any_window_within_a_schedule_holds_a_step(rng):
    low = rng.uniform(0, 14)
    assert any(steps_within([14.6, 4.0, 1.6, 0.7, 0.0], low + 0.01, low))


def linear_decoder():
    return LinearDecoder(randn(64, 4, 3, 3) / 30, torch.zeros(64)).to(torch.device("cpu"))


def test_alignment_never_overshoots(rng):
    decode, latent, target = linear_decoder(), randn(2, 4, 9, 13), randn(2, 72, 104, seed=1)
    mask = edge_mask(target, 20)

    def error(share):
        return (mask * (decode(align(latent, decode, target, mask, share)) - target)).square().sum()

    share = step_share(rng.uniform(0, 2), 10 ** rng.uniform(-1, 6))
    assert error(1) <= error(share) * (1 + 1e-6) < error(0)
    assert error(1) < error(1.1)
    assert torch.equal(align(latent, decode, target, mask, 0), latent)
    assert torch.equal(align(latent, decode, target, mask * 0, 1), latent)


@pytest.mark.parametrize(
    "shape", [(1, 64, 64), (3, 40, 40), (1, 65, 65), (2, 130, 50), (1, 8, 600)]
)
def test_tiles_join_without_seams(shape):
    decode, latent = linear_decoder(), randn(shape[0], 4, *shape[1:])
    assert distance(tiled(decode, 8)(latent), decode(latent)) < 1e-6


@pytest.mark.parametrize("factor", [8, 16])
def test_tiles_see_64_picture_pixels_around_them(factor):
    reach, seen = 64 // factor, []

    def decode(latent):
        seen.append(latent[0, 0].numel() * factor**2)
        return F.interpolate(F.avg_pool2d(latent, 2 * reach + 1, 1, reach), scale_factor=factor)[
            :, 0
        ]

    latent = randn(1, 1, 1024 // factor, 1536 // factor)
    joined = tiled(decode, factor)(latent)
    assert max(seen) == largest_tile(1, 1024, 1536) == 576 * 640
    assert distance(joined, decode(latent)) < 1e-5


@pytest.mark.parametrize(("channels", "factor"), [(4, 8), (16, 8), (128, 16), (48, 16), (3, 1)])
def test_the_linear_fit_encodes_one_small_picture_and_generalises(channels, factor):
    mixing, sides = randn(channels, 3 * min(factor, 2) ** 2, 1, 1), []

    def encode(picture):
        sides.append(picture.shape[1])
        means = F.avg_pool2d(picture.movedim(-1, 1), max(factor // 2, 1))
        return F.conv2d(F.pixel_unshuffle(means, min(factor, 2)), mixing)

    decode, cat = fit_linear_decoder(encode, channels, factor), photograph("chelsea", 256, 256)
    assert len(sides) == 1 and sides[0] <= 512
    assert distance(decode(encode(cat)), grey(cat)) < 0.2


def test_the_mirrored_band_is_the_fft_of_the_reflected_map(x):
    doubled = torch.cat([x, x.flip(-1)], -1)
    doubled = torch.cat([doubled, doubled.flip(-2)], -2)
    expected = Band("fft", 64, up_to=9.1)(doubled)[..., : x.shape[-2], : x.shape[-1]]
    torch.testing.assert_close(Band("mirrored", 64, up_to=9.1)(x), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "rocket"])
def test_the_frame_is_no_edge(name):
    edges = edge_mask(grey(photograph(name, 384, 256)), 20)[0].float()
    border, within = (
        torch.cat([edges[i], edges[-1 - i], edges[:, i], edges[:, -1 - i]]).mean() for i in (0, 12)
    )
    assert border < within + 0.05
    ramp = torch.linspace(0, 1, 256).repeat(1, 256, 1)
    ramp[:, 100:150, 100:150] = 1
    assert not edge_mask(ramp, 20)[0, :, [0, -1]].any()


def test_the_mathematics_imports_without_comfyui():
    modules = ", ".join(f"frequency.{p.stem}" for p in (ROOT / "frequency").glob("[a-z]*.py"))
    subprocess.run([sys.executable, "-c", f"import {modules}"], cwd=ROOT, check=True)
