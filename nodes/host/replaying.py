"""What a sampler must ask of the host in order to replay a reading."""

from typing import Any

import comfy.samplers
from torch import Tensor

from .patches import drop_step_caches
from .prompts import REFERENCES
from .run import Run


def as_when_read(guider: Any, run: Run, source: Tensor, seed: int) -> None:
    """A replay subtracts the reading's predictions, so the model must behave as it did then.

    The reading skipped no pass and had no noise mask, which some models take as an input.
    """
    for options in (guider.model_options, run.options):
        drop_step_caches(options["transformer_options"]["wrappers"])
    if run.noise_mask is None:
        return
    for name, prompts in guider.conds.items():
        for prompt in prompts:
            prompt["model_conds"].pop("denoise_mask", None)
        encode = guider.inner_model.extra_conds
        comfy.samplers.encode_model_conds(
            encode, prompts, source, run.device, name, latent_image=source, seed=seed
        )


def noise_mask_at(model: Any, run: Run, sigma: Tensor) -> Tensor:
    """The mask at this sigma. Differential Diffusion changes it by the step."""
    mask, adjust = run.noise_mask, run.options.get("denoise_mask_function")
    if adjust:
        context = {"model": model.inner_model, "sigmas": model.sigmas}
        mask = adjust(sigma, mask, extra_options=context)
    assert mask is not None
    return mask.float()


def references_in_use(guider: Any) -> int:
    """The most reference latents that any of its prompts has."""
    prompts = (prompt for side in guider.original_conds.values() for prompt in side)
    return max((len(prompt.get(REFERENCES, ())) for prompt in prompts), default=0)
