"""What matching a look adds to a step, and how that grows with the area."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ..meter import take_turns, tensor_peak
from ..report import table
from .flux import TEXT_TOKENS, flux_costs
from .rig import Rig

# isort: split
import comfy.model_management

from frequency_guided_diffusion.frequency.look import match_look, measure

FACTORS = {4: 8, 16: 8, 128: 16}  # channels to picture pixels a latent pixel: SD, Flux and Flux.2
ZOOMS = 1, 2, 4, 8
MORE_ROUNDS = 3  # a match is brief, so its timing is rough


@torch.inference_mode()
def _match(channels: int, side: int) -> Callable[[], Tensor]:
    factor, device = FACTORS[channels], comfy.model_management.get_torch_device()
    x, reference = torch.randn(2, 1, channels, side // factor, side // factor, device=device)
    region = torch.ones_like(x[:, 0])
    look, _ = measure(reference, region, factor, torch.tensor(True, device=device))
    return partial(match_look, x, region, look, factor, 1, 1)


def look(rig: Rig) -> None:
    sides = [zoom * rig.size for zoom in ZOOMS]
    works = {f"{c} {side}": _match(c, side) for c in FACTORS for side in sides}
    timings = take_turns(MORE_ROUNDS * rig.rounds, works)
    unet_step, flux_step = rig.plain["step"], flux_costs(rig).step

    def shares() -> Iterator[list[object]]:
        for channels in FACTORS:
            for side in sides[:2]:
                seconds = timings[f"{channels} {side}"]
                unet = unet_step * (side / rig.size) ** 2
                flux = flux_step * _tokens(side) / _tokens(2 * rig.size)
                yield [
                    channels,
                    side,
                    f"{1000 * seconds:.1f}",
                    *(f"{seconds / s:.3%}" for s in (unet, flux)),
                ]

    def growth(channels: int) -> list[object]:
        names = (f"{channels} {side}" for side in sides)
        return [
            channels,
            *(f"{1000 * timings[n]:.1f} ms, {tensor_peak(works[n]) / 1e6:.1f} MB" for n in names),
        ]

    table(
        "What the look adds to a step",
        ["Channels", "Side", "Milliseconds", "Of an SD1.5 step", "Of a Flux step"],
        shares(),
        f"SD1.5's step is timed at {rig.size} and scaled by the area. Flux's is extrapolated at "
        f"{2 * rig.size} and scaled by the tokens. {timings}",
    )
    note = "Each column has four times the area of the last. Memory is the peak of new tensors."
    table(
        "The look's growth",
        ["Channels", *(f"{s}x{s}" for s in sides)],
        [*map(growth, FACTORS)],
        note,
    )


def _tokens(side: int) -> int:
    return (side // 16) ** 2 + TEXT_TOKENS
