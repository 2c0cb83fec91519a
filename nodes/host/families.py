"""Where each family of transformers keeps its image tokens. They run frame by frame, row by row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Stage:
    """A list of blocks, each taking the tokens as `argument` and returning them at `result`.

    The image's tokens come first, unless they are `last`, or follow those that the module named
    `behind` has made, or as many as the block's argument number `skip` says.
    """

    blocks: str
    argument: int | str = 0
    result: int | None = None
    last: bool = False
    behind: str | None = None
    skip: int | None = None


@dataclass(frozen=True)
class Family:
    """`beside` is the network's argument for a latent that it joins to the right of x."""

    stages: tuple[Stage, ...]
    patch: Callable[[Any], int] = lambda network: network.patch_size
    beside: str | None = None


def _unpatched(_: Any) -> int:
    return 1


def _video_patch(network: Any) -> int:
    return network.patch_size[-1]


_FLUX = Family((Stage("double_blocks", "img", 0), Stage("single_blocks", behind="double_blocks")))
_LUMINA = Family((Stage("layers", last=True),))
_COSMOS = Family((Stage("blocks"),), lambda network: network.patch_spatial)
_QWEN = Stage("transformer_blocks", "hidden_states", 1)

_FAMILIES = {
    "flux.model.Flux": _FLUX,  # also Kontext, Flux.2, klein and LongCat
    "chroma.model.Chroma": _FLUX,
    "chroma_radiance.model.ChromaRadiance": _FLUX,
    "lumina.model.NextDiT": _LUMINA,  # also Z-Image
    "lumina.model.NextDiTPixelSpace": _LUMINA,
    "cosmos.predict2.MiniTrainDIT": _COSMOS,
    "anima.model.Anima": _COSMOS,
    "qwen_image.model.QwenImageTransformer2DModel": Family((_QWEN,)),
    "mage_flow.model.MageFlowTransformer2DModel": Family((_QWEN,)),
    "lens.model.LensTransformer2DModel": Family((_QWEN,), _unpatched),
    "modules.diffusionmodules.mmdit.OpenAISignatureMMDITWrapper": Family(  # SD3
        (Stage("joint_blocks", 1, 1),)
    ),
    "krea2.model.SingleStreamDiT": Family(
        (Stage("blocks", behind="txtmlp"),), lambda network: network.patch
    ),
    "wan.model.WanModel": Family((Stage("blocks", behind="ref_conv"),), _video_patch),
    "kandinsky5.model.Kandinsky5": Family((Stage("visual_transformer_blocks"),), _video_patch),
    "hidream.model.HiDreamImageTransformer2DModel": Family(
        (
            Stage("double_stream_blocks", "image_tokens", 0),
            Stage("single_stream_blocks", "image_tokens"),
        ),
        beside="image_cond",
    ),
    "joyimage.model.JoyImageTransformer3DModel": Family(
        (Stage("double_blocks", "hidden_states", 0),), _video_patch
    ),
    "pixeldit.model.PixDiT_T2I": Family((Stage("patch_blocks", 0, 0),)),
    "ernie.model.ErnieImageModel": Family((Stage("layers"),)),
    "ideogram4.model.Ideogram4Transformer2DModel": Family(
        (Stage("layers", last=True),), _unpatched
    ),
    # Newer than any host that the tests run on: these rows are read from the source.
    "qwen_image21.model.QwenImage21Transformer2DModel": Family(
        (Stage("transformer_blocks", skip=4),), _unpatched
    ),
    "fibo2.model.Fibo2": Family((Stage("layers", behind="perceiver"),), _unpatched),
    "flux3.model.Flux3": Family(
        (Stage("content_mode_blocks.image"), Stage("single_blocks")), _unpatched
    ),
}


def family_of(network: nn.Module) -> Family | None:
    """By the exact class, since a subclass may lay its tokens out otherwise."""
    kind = type(network)
    return _FAMILIES.get(f"{kind.__module__}.{kind.__name__}".removeprefix("comfy.ldm."))
