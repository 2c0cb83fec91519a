"""The nodes against the papers' equations, transcribed with SciPy's DCT and NumPy's FFT."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.fft import dctn, idctn

from frequency_guided_diffusion.frequency import bands
from frequency_guided_diffusion.frequency.alignment import edge_mask, error_gradient, grey
from frequency_guided_diffusion.nodes.host.vae import exact_decoder, linear_decoder
from tests.helpers import distance, randn, schedule
from tools.host import wired
from tools.host.inprocess import call

# isort: split
from comfy.k_diffusion.sampling import sample_euler_ancestral
from comfy.samplers import KSAMPLER

SCALE, AXES = 0.18215, {"axes": (-2, -1), "norm": "ortho"}


def diagonal(size):
    return np.add.outer(np.arange(size), np.arange(size)) * 64 / size


def radial(size, side):
    u = np.arange(size) - size // 2
    return np.hypot(u[:, None], u) * side / size


def fbs(sampled, reference, mask):
    """FBSDiff Eq. 7."""
    return idctn(dctn(reference, **AXES) * mask + dctn(sampled, **AXES) * (1 - mask), **AXES)


def fft_mix(sampled, reference, mask):
    """FGD Eqs. 9 and 14, with a centred mask."""
    a, b = (np.fft.fftshift(np.fft.fft2(x), axes=(-2, -1)) for x in (reference, sampled))
    return np.fft.ifft2(np.fft.ifftshift(a * mask + b * (1 - mask), axes=(-2, -1))).real


def adain(x, y):
    """FGD Eq. 10."""
    over = {"axis": (-2, -1), "keepdims": True}
    return y.std(**over) * (x - x.mean(**over)) / x.std(**over) + y.mean(**over)


class Paper:
    """Latents of unit variance at levels alpha bar, as in the papers, on the bare UNet."""

    def __init__(self, job):
        self.job, self.network = job, job.model.model
        self.x0 = SCALE * job.latent["samples"].double().numpy()
        self.levels = [1 / (1 + sigma**2) for sigma in schedule(job).tolist()]

    def noise(self, x, level, prompt):
        device = self.job.model.load_device
        t = self.network.model_sampling.timestep(torch.tensor([(1 / level - 1) ** 0.5]))
        inputs = (torch.as_tensor(a).float().to(device) for a in (x, t, prompt[0][0]))
        return self.network.diffusion_model(*inputs, transformer_options={}).double().cpu().numpy()

    def guided(self, x, level):
        """Eq. 6 of both."""
        job, w = self.job, self.job.cfg
        return w * self.noise(x, level, job.positive) + (1 - w) * self.noise(x, level, job.empty)

    @staticmethod
    def clean(x, noise, level):
        """FBSDiff Eq. 2, FGD Eq. 5."""
        return (x - np.sqrt(1 - level) * noise) / np.sqrt(level)

    def mean(self, x, noise, level, to, eta):
        """FGD Eq. 4; with eta 0, FBSDiff Eqs. 1, 3 and 4."""
        variance = eta**2 * (1 - to) / (1 - level) * (1 - level / to)
        return np.sqrt(to) * self.clean(x, noise, level) + np.sqrt(1 - to - variance) * noise

    def fgd(self, before=lambda x, inverted: x, predict=None):
        """DDPM inversion and FGD Eq. 3, with the same random draws as the node."""
        draws = [*self.job.ddpm()[0].noises.double().numpy(), 0]
        path = [
            np.sqrt(a) * self.x0 + np.sqrt(1 - a) * e
            for a, e in zip(self.levels, draws, strict=True)
        ]
        x = path[0]
        for (level, to), (inverted, reached) in zip(
            pairwise(self.levels), pairwise(path), strict=True
        ):
            source_noise = self.noise(inverted, level, self.job.empty)
            residual = reached - self.mean(inverted, source_noise, level, to, 1)
            x = before(x, inverted)
            noise = predict(x, inverted, level) if predict else self.guided(x, level)
            x = self.mean(x, noise, level, to, 1) + residual
        return x / SCALE


def test_masks_at_512_pixels_are_the_papers():
    total = diagonal(64)
    for name, mask in {
        "low": total <= 80,
        "mid": (total > 5) & (total <= 80),
        "high": total > 5,
    }.items():
        assert np.array_equal(bands.FBSDIFF_BANDS[name].mask(64, 64), mask)
    for size, side, ours, radius in (
        (64, bands.LATENT_SIDE, bands.STYLE_RADIUS, 5),
        (16, bands.FEATURE_SIDE, bands.INJECTION_RADIUS, 3),
        (512, bands.PICTURE_SIDE, bands.EDGE_RADIUS, 20),
    ):
        mask = bands.Band("fft", side, up_to=ours).mask(size, size)
        assert np.array_equal(np.fft.fftshift(mask), radial(size, size) <= radius)


@pytest.mark.parametrize(
    ("band", "low", "high"), [("low", -1, 80), ("mid", 5, 80), ("high", 5, 999), ("custom", 12, 40)]
)
def test_fbsdiff(job, band, low, high):
    trajectory = job.ddim(method="euler", steps=job.steps)
    model = job.substitute(trajectory, band=band, above=12, up_to=40)
    ours = job.ksampler(model=model, latent_image={"samples": torch.zeros(1, 4, 16, 16)})

    paper = Paper(job)
    rising = [1 / (1 + (trajectory.sigmas[-1] / 2) ** 2), *paper.levels[-2::-1]]
    inverted = {rising[0]: np.sqrt(rising[0]) * paper.x0}
    for level, to in pairwise(rising):
        noise = paper.noise(inverted[level], level, job.empty)
        inverted[to] = paper.mean(inverted[level], noise, level, to, 0)
    x, mask = randn(1, 4, 16, 16).double().numpy(), (low < diagonal(16)) & (diagonal(16) <= high)
    for step, (level, to) in enumerate(pairwise(paper.levels)):
        x = fbs(x, inverted[level], mask) if step < 0.55 * job.steps else x
        x = paper.mean(x, paper.guided(x, level), level, to, 0)
    assert distance(ours, x / SCALE) < 1e-4


def test_fgd_style(job):
    ours = wired.style(job, statistics="per channel", band_end_percent=1.0)
    mask = radial(16, 64) <= 5
    assert distance(ours, Paper(job).fgd(lambda x, y: adain(fft_mix(x, y, mask), y))) < 1e-4


def test_the_style_band_lets_go_at_band_end_percent(job):
    """Of four steps, two overlap the first 45%."""
    ours, steps = wired.style(job, statistics="per channel", band_end_percent=0.45), iter(range(4))
    mask = radial(16, 64) <= 5
    paper = Paper(job).fgd(lambda x, y: adain(fft_mix(x, y, mask) if next(steps) < 2 else x, y))
    assert distance(ours, paper) < 1e-4


def test_fgd_injection(job):
    ours, paper = wired.injection(job, blocks="3"), Paper(job)
    branch, mask = paper.network.diffusion_model.output_blocks[3][0].out_layers, radial(8, 16) > 3

    def predict(x, inverted, level):
        kept = []
        with branch.register_forward_hook(lambda _, __, f: kept.append(f.cpu().numpy())):
            paper.noise(inverted, level, job.empty)
        with branch.register_forward_hook(
            lambda _, __, f: f.new_tensor(fft_mix(f.cpu().numpy(), kept[0], mask))
        ):
            return paper.guided(x, level)

    assert distance(ours, paper.fgd(predict=predict)) < 1e-4


@pytest.mark.parametrize("edges", ["positive", "magnitude"])
def test_fgd_alignment_moves_along_the_papers_gradient(job, edges):
    """Eqs. 11-13 give a direction. The paper's s has no unit, so the length is this pack's own."""
    job, decoder = replace(job, steps=1), linear_decoder(job.vae)
    free, pulled = (
        SCALE * job.ksampler(model=m)["samples"].double()
        for m in (job.model, job.align(edges=edges))
    )
    source = np.pad(
        job.image.double().numpy() @ [0.299, 0.587, 0.114],
        ((0, 0), (0, 128), (0, 128)),
        "symmetric",
    )
    detail = fft_mix(0 * source, source, radial(256, 512) > 20)[:, :128, :128]
    mask = (detail > 0 if edges == "positive" else abs(detail) > detail.std()).flatten()  # Eq. 12
    images = decoder(torch.eye(1024).view(-1, 4, 16, 16)) - decoder(torch.zeros(1, 4, 16, 16))
    matrix = images.flatten(1).double().numpy()[:, mask]
    gradient = 2 * matrix @ ((free.numpy() - Paper(job).x0).flatten() @ matrix)  # of Eq. 11
    moved = (free - pulled).flatten().numpy()  # Eq. 13 adds it to the noise
    assert distance(moved / np.linalg.norm(moved), gradient / np.linalg.norm(gradient)) < 1e-3


def test_the_flow_replay_is_the_hosts_ancestral_sampler(flux, model):
    """On x / signal at sigma = ratio, with the noises that take it along the source."""
    trajectory, sampler, sigmas = flux.ddpm(denoise=0.8)
    ratios, source = sigmas / (1 - sigmas), trajectory.source
    path = [source + ratio * noise for ratio, noise in zip(ratios, trajectory.noises, strict=False)]

    def host(denoise, start, levels, noise):
        denoise = partial(denoise)
        denoise.inner_model = SimpleNamespace(inner_model=model.model)  # any model but a flow
        return sample_euler_ancestral(denoise, start, levels, disable=True, noise_sampler=noise)

    def noise_along_the_source(ratio, _):
        i = ratios.tolist().index(ratio)
        step = partial(host, lambda *_: trajectory.denoised[i], path[i], ratios[i : i + 2])
        mean, unit = step(lambda *_: 0.0), step(lambda *_: 1.0)
        return (path[i + 1] - mean) / (unit - mean)

    def theirs(network, x, sigmas, extra_args, **_):
        def denoise(x, ratio):
            return network(x / (1 + ratio), ratio / (1 + ratio), **extra_args)

        result = host(denoise, path[0], ratios, noise_along_the_source)
        return result + source - trajectory.denoised[-1]

    ours = flux.custom(sampler, sigmas)
    assert (
        distance(ours, flux.custom(KSAMPLER(theirs), sigmas)) < 1e-4 < distance(ours, flux.latent)
    )


def test_exact_gradient_matches_finite_differences(job):
    latent, target = job.latent["samples"][..., 4:10, 4:10], grey(job.image)[:, :48, 32:80]
    weights = job.vae.first_stage_model.decoder.conv_in.weight
    assert weights.is_inference() and torch.is_inference_mode_enabled()
    mask = edge_mask(target, 20)
    gradient, _ = error_gradient(latent, exact_decoder(job.vae, latent.device), target, mask)

    def error(z):
        pictures = (job.vae.first_stage_model.decode(z.to(weights)).movedim(1, -1).cpu() + 1) / 2
        return (mask * (grey(pictures) - target)).double().square().sum()

    for direction in (gradient, gradient.sign() * randn(*latent.shape).abs()):
        step = 0.05 * direction / direction.norm()
        slope = (error(latent + step) - error(latent - step)) / 2
        assert slope.item() == pytest.approx((gradient * step).sum().item(), rel=5e-3)


@pytest.mark.parametrize("cfg", [1.0, 7.5])
@pytest.mark.parametrize("steps", [1, 2, 4, 20])
def test_replay_returns_the_source(job, steps, cfg):
    _, sampler, sigmas = job.ddpm(steps=steps, positive=job.positive, cfg=cfg)
    assert distance(job.custom(sampler, sigmas, cfg=cfg), job.latent) < 1e-4


def test_second_order_inversion_follows_a_fine_one_better_than_euler(job):
    fine = job.ddim(method="euler", steps=125)
    second, euler = (job.ddim(method=method) for method in ("second order", "euler"))
    for sigma in (1.5, 4.0, 14.0):
        errors = [distance(t.at(sigma), fine.at(sigma)) for t in (second, euler)]
        assert errors[0] < errors[1] / 2


def test_any_sampler_takes_the_style_guidance(job):
    euler = call("KSamplerSelect", sampler_name="euler")
    styled = call("LowFreqAdaINSampler", trajectory=job.ddim(), sampler=euler)
    guided, free = (job.custom(s, schedule(job))["samples"].mean((2, 3)) for s in (styled, euler))
    wanted = job.latent["samples"].mean((2, 3))
    assert distance(guided, wanted) < distance(free, wanted) / 2
