"""The scenes model and its editor as ComfyUI objects, for a host that is already running."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..shapes.networks import trained_transformer, transformer_conditioning
from .train import tokens


@cache
def scenes_model(name: str = "scenes") -> Any:
    """The name is "scenes" or "editor". Run either at 128x128, 8 steps and cfg 1."""
    return trained_transformer(Path(__file__).with_name(f"{name}.safetensors"))


def conditioning(prompts: Sequence[str]) -> list[Any]:
    """One prompt for each item of a batch, or one for all."""
    return transformer_conditioning([tokens(prompt) for prompt in prompts])
