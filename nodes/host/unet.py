"""The injection site: the residual branch of a UNet decoder's ResBlock, before the skip sum."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from comfy.ldm.modules.diffusionmodules.openaimodel import ResBlock, UNetModel, Upsample
from comfy.patcher_extension import WrappersMP
from torch import Tensor, nn

from .model import Model


def decoder_blocks(model: Model) -> int:
    """How many blocks the model's decoder has: 0 unless it is a Stable Diffusion image UNet."""
    unet = model.get_model_object("diffusion_model")
    if not isinstance(unet, UNetModel) or type(unet.output_blocks[0][0]) is not ResBlock:
        return 0
    return len(unet.output_blocks)


def default_blocks(model: Model) -> list[int]:
    """The first two blocks of the finest decoder level that has full width."""
    blocks = model.get_model_object("diffusion_model").output_blocks
    widths = [block[0].out_channels for block in blocks]
    level_starts = [0] + [
        i + 1 for i, block in enumerate(blocks) if isinstance(block[-1], Upsample)
    ]
    first = max(start for start in level_starts if widths[start] == max(widths))
    return [first, first + 1]


def check_hookable(model: Model) -> None:
    if not decoder_blocks(model):
        raise ValueError(
            "model has no UNet decoder to inject into. Use Frequency Band Substitute with the high "
            "band and HF Alignment Guidance, or Frequency Translate, which picks those itself."
        )
    if model.get_wrappers(WrappersMP.APPLY_MODEL, "torch.compile"):
        raise ValueError(
            "model is compiled, and compiled code skips the hooks that injection needs. "
            "Remove or bypass TorchCompileModel."
        )


def hooks_ignored() -> ValueError:
    return ValueError(
        "model never ran the injected blocks on the whole picture. Remove any node that compiles, "
        "tiles or replaces the UNet, and give one prompt no area."
    )


@contextmanager
def hooked(
    unet: nn.Module, blocks: Sequence[int], hook: Callable[[int, Tensor], Tensor]
) -> Iterator[None]:
    """Pass those blocks' features through the hook. Clones share the UNet, so it must not stay."""
    with ExitStack() as hooks:
        for block in blocks:
            branch = unet.get_submodule(f"output_blocks.{block}.0.out_layers")
            hooks.enter_context(branch.register_forward_hook(lambda _, __, h, b=block: hook(b, h)))
        yield
