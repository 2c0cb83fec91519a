"""Sites: the places in a network whose features can be seen and replaced as maps.

In a UNet a site is the residual branch of a decoder's ResBlock. In a transformer it is a block's
output less its input, over the image tokens.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import mode
from typing import Any

from comfy.ldm.modules.diffusionmodules.openaimodel import ResBlock, UNetModel, Upsample
from comfy.patcher_extension import WrappersMP, get_all_wrappers
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from .families import Family, Stage, family_of

Hook = Callable[[int, Tensor], Tensor]
"""A block's number and its features, (rows, channels, [frames,] h, w), to what replaces them.

It must not edit the features in place. Returning them, or their equal, leaves the pass
bit-identical.
"""


@dataclass(frozen=True)
class Sites:
    """Each block's map has `widths` channels, and one pixel for `strides` latent pixels a side.

    `patch` is a transformer's stride. A UNet has None.
    """

    widths: tuple[int, ...]
    strides: tuple[int, ...]
    patch: int | None

    @property
    def count(self) -> int:
        return len(self.widths)

    def numbers(self, blocks: Sequence[int], shape: Sequence[int]) -> int:
        """In those blocks' maps, for a latent of that shape."""
        batch, _, *frames, height, width = shape
        cells = (math.ceil(height / s) * math.ceil(width / s) for s in self.strides)
        sizes = [channels * n for channels, n in zip(self.widths, cells, strict=True)]
        return batch * math.prod(frames) * sum(sizes[block] for block in blocks)


def find_sites(network: nn.Module) -> Sites | None:
    """The sites of a MODEL's diffusion_model, or None if its architecture is unknown."""
    if family := family_of(network):
        blocks, patch = _blocks(network, family), family.patch(network)
        return Sites((_width(blocks[0][1]),) * len(blocks), (patch,) * len(blocks), patch)
    if isinstance(network, UNetModel) and type(network.output_blocks[0][0]) is ResBlock:
        enlarges = [isinstance(block[-1], Upsample) for block in network.output_blocks]
        strides = tuple(2 ** sum(enlarges[block:]) for block in range(len(enlarges)))
        return Sites(tuple(block[0].out_channels for block in network.output_blocks), strides, None)
    return None


@contextmanager
def hooked(
    network: nn.Module, blocks: Sequence[int], shape: Sequence[int], hook: Hook
) -> Iterator[None]:
    """Pass those blocks' features through the hook, while the network sees a latent of `shape`.

    Clones of a model share the network, so nothing may stay on it.
    """
    family = family_of(network)
    taps = _TransformerTaps(network, family, shape, hook) if family else _UNetTaps(network, hook)
    with ExitStack() as handles:
        for handle in taps.register(blocks):
            handles.enter_context(handle)
        yield


class _UNetTaps:
    """A reference ControlNet's wrapper first sends another latent through, which is let pass."""

    def __init__(self, unet: UNetModel, hook: Hook) -> None:
        self.unet, self.hook = unet, hook
        self.awaited: Tensor | None = None
        self.foreign = False

    def register(self, blocks: Sequence[int]) -> Iterator[RemovableHandle]:
        yield self.unet.register_forward_pre_hook(self._called, with_kwargs=True)
        yield self.unet.input_blocks[0][0].register_forward_pre_hook(self._entered)
        for number in blocks:
            branch = self.unet.output_blocks[number][0].out_layers
            yield branch.register_forward_hook(
                _outside_the_memory_compiler(partial(self._after, number))
            )

    def _called(self, _: nn.Module, args: Any, kwargs: Any) -> None:
        options = kwargs.get("transformer_options", {})
        self.awaited = args[0] if get_all_wrappers(WrappersMP.DIFFUSION_MODEL, options) else None

    def _entered(self, _: nn.Module, args: Any) -> None:
        self.foreign = self.awaited is not None and args[0] is not self.awaited

    def _after(self, number: int, _: nn.Module, __: Any, features: Tensor) -> Tensor:
        return features if self.foreign else self.hook(number, features)


class _TransformerTaps:
    """Follows a pass, to know where the image lies in each block's tokens."""

    def __init__(self, network: Any, family: Family, shape: Sequence[int], hook: Hook) -> None:
        self.network, self.family, self.hook = network, family, hook
        self.size = shape[2:]
        self.beside = 0  # latent pixels to the right of x
        self.ahead = 0  # values in a row of the tokens that a stage lies `behind`
        self.given: list[Tensor] = []

    def register(self, blocks: Sequence[int]) -> Iterator[RemovableHandle]:
        every = _blocks(self.network, self.family)
        yield self.network.register_forward_pre_hook(self._called, with_kwargs=True)
        for module in _forerunners(self.network, self.family):
            yield module.register_forward_hook(self._made)
        for number in blocks:
            stage, block = every[number]
            before = _outside_the_memory_compiler(partial(self._before, stage))
            after = _outside_the_memory_compiler(partial(self._after, stage, number))
            yield block.register_forward_pre_hook(before, with_kwargs=True)
            yield block.register_forward_hook(after)

    def _called(self, _: nn.Module, __: Any, kwargs: Any) -> None:
        beside = kwargs.get(self.family.beside)
        self.beside = 0 if beside is None else beside.shape[-1]

    def _made(self, _: nn.Module, __: Any, output: Any) -> None:
        tokens = output[-1] if isinstance(output, tuple) else output
        self.ahead = math.prod(tokens.shape[1:])

    def _before(self, stage: Stage, _: nn.Module, args: Any, kwargs: Any) -> None:
        tokens = (kwargs if isinstance(stage.argument, str) else args)[stage.argument]
        if (image := self._image(stage, args, tokens)) is not None:
            self.given.append(image.clone())  # some blocks add to their input in place

    def _after(self, stage: Stage, number: int, _: nn.Module, args: Any, output: Any) -> None:
        tokens = output if stage.result is None else output[stage.result]
        if (image := self._image(stage, args, tokens)) is not None:
            # Flux tolerates an fp16 infinity in one token, but a filter would spread it.
            residual = (image - self.given.pop()).nan_to_num_(0, 0, 0)
            if (edited := self.hook(number, residual)) is not residual:
                image += edited - residual

    def _image(self, stage: Stage, args: Any, tokens: Tensor) -> Tensor | None:
        """A view of the image's tokens as a map, or None in a call that only caches the prompt."""
        if tokens.ndim > 3:
            return tokens.movedim(-1, 1)
        *frames, height, width = self.size
        rows, columns, joined = (
            math.ceil(side / self.family.patch(self.network))
            for side in (height, width, width + self.beside)
        )
        count = math.prod(frames) * rows * joined
        start = self._start(stage, args, tokens, count)
        if start == tokens.shape[1]:
            return None
        return tokens.narrow(1, start, count).mT.unflatten(2, (*frames, rows, joined))[
            ..., :columns
        ]

    def _start(self, stage: Stage, args: Any, tokens: Tensor, count: int) -> int:
        if stage.last:
            multiple = getattr(self.network, "pad_tokens_multiple", None) or 1  # Z-Image has 32
            return tokens.shape[1] - math.ceil(count / multiple) * multiple
        if stage.behind:
            return self.ahead // tokens.shape[2]
        return 0 if stage.skip is None else args[stage.skip]


def _blocks(network: Any, family: Family) -> list[tuple[Stage, nn.Module]]:
    return [
        (stage, block) for stage in family.stages for block in network.get_submodule(stage.blocks)
    ]


def _forerunners(network: Any, family: Family) -> Iterator[nn.Module]:
    """The modules that make the tokens ahead of the image. Of a list, a patch may skip any one."""
    for stage in family.stages:
        if stage.behind and (module := getattr(network, stage.behind)) is not None:
            yield from module if isinstance(module, nn.ModuleList) else [module]


def _width(block: Any) -> int:
    """Most of a block's linear layers take its tokens."""
    return mode(layer.in_features for layer in block.modules() if hasattr(layer, "in_features"))


def _outside_the_memory_compiler(hook: Callable[..., Any]) -> Callable[..., Any]:
    """The newest hosts plan a block's allocations ahead, and fail if one of them outlives it."""

    def paused(*args: Any) -> Any:
        prefetch = sys.modules.get("comfy.model_prefetch")
        with getattr(prefetch, "pause_malloc_graph", nullcontext)():
            return hook(*args)

    return paused
