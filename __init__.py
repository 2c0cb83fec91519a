"""Frequency-Guided Diffusion: FBSDiff and FGD as ComfyUI nodes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .nodes import FrequencyExtension

WEB_DIRECTORY = "nodes/web"


async def comfy_entrypoint() -> "FrequencyExtension":
    from .nodes import FrequencyExtension  # here, so that `frequency` imports without ComfyUI

    return FrequencyExtension()
