"""Injection at Flux's real width: one block of each kind with random weights, extrapolated."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from ...host.inprocess import call
from ...shapes.model import randomised
from ...shapes.networks import TRANSFORMER, build
from ..meter import Timings, now, take_turns
from ..report import table
from .rig import STEPS, Rig

# isort: split
import comfy.supported_models

from frequency_guided_diffusion.frequency.bands import Band
from frequency_guided_diffusion.nodes.guidance.extent import Extent
from frequency_guided_diffusion.nodes.guidance.injection import Injection, InjectionGuide
from frequency_guided_diffusion.nodes.guidance.reader import Reader, noised
from frequency_guided_diffusion.nodes.host.graph import Progress
from frequency_guided_diffusion.nodes.host.model import scheduled_sigmas
from frequency_guided_diffusion.nodes.host.prompts import Prompt

DOUBLE, SINGLE, INJECTED, WITH_FLANKS, TEXT_TOKENS = 19, 38, 7, 11, 512
FLUX = TRANSFORMER | {
    "in_channels": 16,
    "out_channels": 16,
    "vec_in_dim": 768,
    "context_in_dim": 4096,
    "hidden_size": 3072,
    "num_heads": 24,
    "axes_dim": [16, 56, 56],
    "depth": 1,
    "depth_single_blocks": 1,
}


@dataclass(frozen=True)
class FluxCosts:
    """Seconds for the whole network's step and for each injected block, and a Reference's bytes."""

    step: float
    injection: float
    trajectory: int
    block: int
    dtype: torch.dtype
    timings: Timings


def flux(rig: Rig) -> None:
    costs = flux_costs(rig)
    rows = (
        [
            name,
            f"{blocks * costs.injection:.3g} s",
            f"{blocks * costs.injection / costs.step:.2%}",
            f"{(costs.trajectory + blocks * costs.block) / 1e6:.0f} MB",
        ]
        for name, blocks in (
            (f"{INJECTED}, the default", INJECTED),
            (f"{WITH_FLANKS}, above strength 0.5", WITH_FLANKS),
        )
    )
    table(
        f"Injection at Flux's width, {2 * rig.size}x{2 * rig.size}, {TEXT_TOKENS} text tokens",
        ["Blocks injected", "Added to a step", "Of a step", "Reference"],
        rows,
        f"One double and one single block with random weights, extrapolated to {DOUBLE + SINGLE}: "
        f"{costs.step:.3g} s a step. Injection's hooks are timed apart from the blocks' work, "
        f"whose noise would hide it. The Reference is for {STEPS} steps, with features in "
        f"{costs.dtype}. {costs.timings}",
    )


@cache
@torch.inference_mode()
def flux_costs(rig: Rig) -> FluxCosts:
    model = build(comfy.supported_models.Flux, FLUX)
    network = randomised(model.model.diffusion_model)
    latent = torch.randn(1, 16, rig.size // 4, rig.size // 4)
    prompt = [[torch.randn(1, TEXT_TOKENS, 4096), {"pooled_output": torch.randn(1, 768)}]]
    levels = scheduled_sigmas(model, "simple", round(STEPS * 2 / 3))[:-1]
    path, band = noised(model, latent, tuple(levels), 0, [0]), Band("mirrored", 64, above=3)
    injection = Injection(dict.fromkeys((0, 1), Extent()), band, (0, 1), feature_level=0.4)
    reference = Reader(model, Prompt(prompt, prompt), Progress(model, 1)).donor(path, injection)
    injected = InjectionGuide(injection, reference).patch(model)
    blocks = [network.get_submodule(f"{kind}_blocks.0") for kind in ("double", "single")]
    bare, hooked = ([_clocked(b, method) for b in blocks] for method in ("forward", "_call_impl"))
    whole = _clocked(network, "forward")
    inputs = {"positive": prompt, "negative": prompt, "latent_image": {"samples": latent}}
    settings = {"sampler_name": "euler", "scheduler": "simple", "cfg": 1.0, "steps": rig.steps}
    work = partial(call, "KSampler", model=injected, **inputs | settings)
    timings = take_turns(rig.rounds, {"injected": work})
    inside, with_hooks = torch.tensor(bare), torch.tensor(hooked)  # (block, pass)
    rest = torch.tensor(whole) - with_hooks.sum(0)
    features = reference.features[0][0]
    return FluxCosts(
        step=float(rest.min() + DOUBLE * inside[0].min() + SINGLE * inside[1].min()),
        injection=float((with_hooks - inside).mean(0).min()),
        trajectory=path.source.nbytes + 2 * path.noises.nbytes,  # a prediction for each noise
        block=features.nbytes,
        dtype=features.dtype,
        timings=timings,
    )


def _clocked(module: torch.nn.Module, method: str) -> list[float]:
    """A list that gains the seconds of each call. `_call_impl` is `forward` with its hooks."""
    seconds: list[float] = []
    original = getattr(module, method)

    def timed(*args: Any, **kwargs: Any) -> Any:
        started, output = now(), original(*args, **kwargs)
        seconds.append(now() - started)
        return output

    setattr(module, method, timed)
    return seconds
