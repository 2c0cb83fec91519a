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
        self._kept: dict[int, dict[Any, Tensor]] = {}

    def patch(self, model: Model) -> Model:
        return wrapped(model, WrappersMP.APPLY_MODEL, self._apply_model) if self._blocks else model

    def take(self, levels: int) -> list[dict[int, Tensor]]:
        """The features since the last call, for each of the levels that shared its batch.

        They are on the CPU, and averaged over combined prompts.
        """
        kept, self._kept = self._kept, {}
        means = {block: torch.stack([*by.values()]).mean(0) for block, by in kept.items()}
        return [{b: f.chunk(levels)[level] for b, f in means.items()} for level in range(levels)]

    def _apply_model(self, executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if x.shape[2:] != self._size:  # an area prompt's crop
            return executor(x, *args, **kwargs)
        prompts = args[4]["uuids"]

        def keep(block: int, features: Tensor) -> Tensor:
            for prompt, rows in zip(prompts, features.chunk(len(prompts)), strict=True):
                # PAG and its kin run a prompt again, spoiled.
                self._kept.setdefault(block, {}).setdefault(prompt, rows.to("cpu", copy=True))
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
