"""Each fast path beside the slow one that it replaces."""

import math
from collections.abc import Iterator

import torch
from diffusers import UNet2DModel
from torch import Tensor

from ..host import wired
from ..shapes.model import shapes_model
from ..shapes.tasks import HELD_OUT_SEEDS, reshape, restyle
from ..shapes.vae import real_vae
from . import literal
from .measures import edge_error, photographs, psnr
from .report import estimate, table

# isort: split
from frequency_guided_diffusion.frequency.alignment import align, edge_mask, grey, step_share
from frequency_guided_diffusion.frequency.bands import FBSDIFF_BANDS
from frequency_guided_diffusion.frequency.inversion import ddim_invert, logarithmic_sigmas
from frequency_guided_diffusion.frequency.schedule import NoiseSchedule
from frequency_guided_diffusion.nodes.host.vae import exact_decoder, linear_decoder


def published(scenes: int) -> None:
    """The recipes as published, on a quarter of the scenes: they cost up to 22 times as much."""
    model, scenes = shapes_model(), scenes // 4
    high, low = (task(model, scenes, HELD_OUT_SEEDS) for task in (restyle, reshape))
    free, source = literal.of_job(high.job), literal.source_of(high.job)
    reconstruction = _round_trips(f"shapes model, {scenes} scenes", free, source)
    guides = {"paper, 1,128": reconstruction, "FBSDiff++, 150": literal.invert(free, source, 50)}

    def rows() -> Iterator[list[str]]:
        out = model.model.process_latent_out
        for band, task in (("high", high), ("low", low), ("style", low)):
            diffusion = literal.of_job(task.job)
            if band == "style":
                results = {"DDPM-Edit, 328": out(literal.fgd_style(diffusion, source))}
                results["ours, 60"] = wired.style(task.job)["samples"]
            else:
                kept = FBSDIFF_BANDS[band]
                results = {n: out(literal.fbsdiff(diffusion, g, kept)) for n, g in guides.items()}
                results["ours, 52"] = wired.fbsdiff(task.job, band=band)["samples"]
            for name, samples in results.items():
                yield [band, name, *map(estimate, task.marks({"samples": samples}).values())]

    header = ["Guidance", "Recipe, evaluations", "shape", "style", "color", "IoU"]
    table(f"Published recipes, {scenes} scenes", header, rows())


def cifar(_: int) -> None:
    unet = UNet2DModel.from_pretrained("google/ddpm-cifar10-32").eval()
    alpha_bar = torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)
    diffusion = literal.Diffusion(lambda x, t, _: unet(x, t).sample, (1 / alpha_bar - 1).sqrt())
    _round_trips(
        "google/ddpm-cifar10-32, 4 photographs", diffusion, photographs(32).movedim(-1, 1) * 2 - 1
    )


def _round_trips(title: str, diffusion: literal.Diffusion, source: Tensor) -> dict[int, Tensor]:
    """Invert, then sample back with 50 DDIM steps. Returns the paper's reconstruction."""
    schedule = NoiseSchedule(False, diffusion.sigmas[-1].item())

    def denoise(x: Tensor, sigmas: Tensor) -> Tensor:
        sigma = sigmas[0].item()
        t = int((diffusion.sigmas / sigma).log().abs().argmin())
        return x - sigma * diffusion.predict(x / math.hypot(1, sigma), t, 0)

    ends = {"Euler, 1000": literal.invert(diffusion, source, 1000)[999]}
    for steps in (20, 12):
        noises = ddim_invert(denoise, source, schedule, logarithmic_sigmas(schedule, steps), True)
        signal, spread = diffusion.scales(999)
        ends[f"second order, {steps}"] = signal * source + spread * noises[0]
    paths = {name: diffusion.ddim(end, literal.timesteps(50)) for name, end in ends.items()}
    rows = ([name, estimate(psnr(path[literal.CLEAN], source), 1)] for name, path in paths.items())
    table(f"Round trip: {title}", ["Inversion, evaluations", "PSNR in dB"], rows)
    return paths["Euler, 1000"]


def decoder(_: int) -> None:
    """One step towards each photograph, at the default scale and sigma 2, judged by the VAE."""
    vae, whole = real_vae(), photographs(160)
    source, device = whole[:, 16:144, 16:144], vae.device
    target = grey(source).to(device)
    starts = {"itself, 4 pixels off": whole[:, 20:148, 20:148], "another": source.roll(1, 0)}

    def rows() -> Iterator[list[str]]:
        for name, start in starts.items():
            latent = vae.encode(start).float().to(device)
            before = edge_error(vae.decode(latent), source)
            linear, exact = (
                1 - edge_error(vae.decode(moved), source) / before
                for decode in (linear_decoder(vae).to(device), exact_decoder(vae, device))
                for moved in [
                    align(latent, decode, target, edge_mask(target, 20), step_share(0.4, 2))
                ]
            )
            yield [name, estimate(exact), estimate(linear), estimate(linear / exact)]

    table("Cut in Eq. 11, 4 photographs", ["Start", "Exact", "Linear", "Linear / exact"], rows())
