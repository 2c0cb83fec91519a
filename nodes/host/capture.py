"""Keeping a network's features while it reads the source."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .model import Model
from .patches import wrapped
from .sites import Sites, find_sites, hooked


class Capture:
    """Keeps the features of those blocks, from passes on the whole of a latent of `size`."""

    def __init__(self, blocks: Sequence[int], size: Sequence[int]) -> None:
        self._blocks, self._size = blocks, tuple(size)
        self._kept: dict[int, dict[int, dict[Any, Tensor]]] = {}

    def patch(self, model: Model) -> Model:
        return wrapped(model, WrappersMP.APPLY_MODEL, self._apply_model) if self._blocks else model

    def take(self, levels: int) -> list[dict[int, Tensor]]:
        """The features since the last call, for each of the levels that shared its batch.

        They are on the CPU. Each side of CFG has its own, averaged over combined prompts.
        """
        kept, self._kept = self._kept, {}
        stacks = {
            block: torch.stack([torch.stack([*by[side].values()]).mean(0) for side in sorted(by)])
            for block, by in kept.items()
        }
        return [{b: f.chunk(levels, 1)[n] for b, f in stacks.items()} for n in range(levels)]

    def _apply_model(self, executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if x.shape[2:] != self._size:  # an area prompt's crop
            return executor(x, *args, **kwargs)
        passes = list(zip(args[4]["cond_or_uncond"], args[4]["uuids"], strict=True))

        def keep(block: int, features: Tensor) -> Tensor:
            for (side, prompt), rows in zip(passes, features.chunk(len(passes)), strict=True):
                kept = self._kept.setdefault(block, {}).setdefault(side, {})
                kept.setdefault(prompt, rows.to("cpu", copy=True))  # PAG runs a prompt again
            return features

        with hooked(executor.class_obj.diffusion_model, self._blocks, x.shape, keep):
            return executor(x, *args, **kwargs)


def model_sites(model: Model) -> Sites:
    sites = find_sites(model.get_model_object("diffusion_model"))
    assert sites, "ask `obstacle` first"
    return sites


def obstacle(model: Model, shape: Sequence[int]) -> tuple[str, str] | None:
    """Why features cannot be injected on a latent of that shape, and what would let them be."""
    network = model.get_model_object("diffusion_model")
    if model.get_wrappers(WrappersMP.APPLY_MODEL, "torch.compile"):
        return "model is compiled", "Remove or bypass TorchCompileModel."
    windows = model.model_options.get("context_handler")
    if windows and shape[windows.dim] > windows.context_length:
        return "model runs in context windows", "Remove or bypass Context Windows."
    if not find_sites(network):
        return (
            f"model is {type(model.model).__name__}, whose layout this pack does not know",
            "Frequency Band Substitute's high band is the nearest thing that works on any model.",
        )
    return None
