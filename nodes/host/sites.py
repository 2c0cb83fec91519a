"""Sites: the places in a network whose features can be seen and replaced as maps.

In a UNet a site is the residual branch of a decoder's ResBlock. In a transformer it is a block's
output less its input, over the image tokens.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from comfy.ldm.modules.diffusionmodules.openaimodel import ResBlock, UNetModel, Upsample
from torch import Tensor, nn

Hook = Callable[[int, Tensor], Tensor]
"""A block's number and its features, (rows, channels, [frames,] h, w), to what replaces them.

Returning the very tensor that was given leaves the pass bit-identical.
"""


@dataclass(frozen=True)
class Sites:
    """`patch` is a transformer's token, in latent pixels along a side. A UNet has None."""

    count: int
    default: tuple[int, ...]
    patch: int | None


def find_sites(network: nn.Module) -> Sites | None:
    """The sites of a MODEL's diffusion_model, or None if its architecture is unknown."""
    if isinstance(network, UNetModel) and type(network.output_blocks[0][0]) is ResBlock:
        return Sites(len(network.output_blocks), _widest_level(network), None)
    if hasattr(network, "double_blocks"):
        count = len(network.double_blocks) + len(network.single_blocks)
        return Sites(count, tuple(range(1, 4)), network.patch_size)
    return None


@contextmanager
def hooked(
    network: nn.Module, blocks: Sequence[int], shape: Sequence[int], hook: Hook
) -> Iterator[None]:
    """Pass those blocks' features through the hook, while the network sees a latent of `shape`.

    Clones of a model share the network, so nothing may stay on it.
    """
    with ExitStack() as hooks:
        for block in blocks:
            if isinstance(network, UNetModel):
                branch = network.get_submodule(f"output_blocks.{block}.0.out_layers")
                hooks.enter_context(
                    branch.register_forward_hook(lambda _, __, h, b=block: hook(b, h))
                )
            else:
                _hook_flux(hooks, network, block, shape, hook)
        yield


def _hook_flux(
    hooks: ExitStack, network: Any, block: int, shape: Sequence[int], hook: Hook
) -> None:
    grid = [math.ceil(side / network.patch_size) for side in shape[-2:]]
    count, seen = math.prod(grid), []
    double = block < len(network.double_blocks)
    span = slice(0, count) if double else slice(-count, None)
    module = [*network.double_blocks, *network.single_blocks][block]

    def before(_: Any, args: Any, kwargs: Any) -> None:
        seen.append((kwargs["img"] if double else args[0])[:, span].clone())

    def after(_: Any, __: Any, output: Any) -> None:
        tokens, given = (output[0] if double else output)[:, span], seen.pop()
        residual = (tokens - given).mT.unflatten(2, grid)
        if (edited := hook(block, residual)) is not residual:
            tokens += (edited - residual).flatten(2).mT

    hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
    hooks.enter_context(module.register_forward_hook(after))


def _widest_level(unet: UNetModel) -> tuple[int, int]:
    """The first two blocks of the finest decoder level that has full width."""
    blocks = unet.output_blocks
    widths = [block[0].out_channels for block in blocks]
    starts = [0] + [i + 1 for i, block in enumerate(blocks) if isinstance(block[-1], Upsample)]
    first = max(start for start in starts if widths[start] == max(widths))
    return first, first + 1
