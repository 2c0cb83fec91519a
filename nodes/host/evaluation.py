"""Running the model, under the host's loading, conditioning, previews and cancel."""

from collections.abc import Callable, Sequence
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ...frequency.inversion import Denoiser
from ...frequency.limits import check_finite
from .editing import Sampler
from .graph import Progress, check_cancelled
from .model import Model, is_unet, to_vae_space
from .prompts import Prompt, is_plain

SAMPLING_AREA = 2 * 64 * 64  # latent pixels in one CFG step at 512x512


def sample(
    model: Model,
    prompt: Prompt,
    sampler: Sampler,
    sigmas: Sequence[float],
    latent: Tensor,
    noise: Tensor,
    noise_mask: Tensor | None = None,
    seed: int = 0,
    on_step: Callable[[Tensor], None] = lambda denoised: None,
) -> Tensor:
    """What SamplerCustom does, from a latent in the VAE's space to another on the CPU."""
    result = comfy.sample.sample_custom(
        model,
        noise,
        prompt.cfg,
        sampler,
        torch.tensor(sigmas),
        prompt.positive,
        prompt.negative,
        latent,
        noise_mask,
        callback=lambda _, denoised, *__: on_step(denoised),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=seed,
    )
    return result.float().cpu()


def euler() -> Sampler:
    return comfy.samplers.sampler_object("euler")


def starting_noise(latent: Tensor, seed: int, items: Sequence[int]) -> Tensor:
    """KSampler's, for those items of a batch."""
    return comfy.sample.prepare_noise(latent, seed, items)


def evaluate(
    model: Model,
    prompt: Prompt,
    source: Tensor,
    sigmas: Sequence[float],
    job: Callable[[Denoiser], Tensor],
    progress: Progress,
) -> Tensor:
    """Run a job that asks the model about the source at those sigmas, on CPU tensors.

    The host prepares a model only for a sampler, so the job poses as one.
    """
    results: list[Tensor] = []

    def pose(network: Any, start: Tensor, _: Tensor, extra_args: Any, **__: Any) -> Tensor:
        def denoise(x: Tensor, sigma: Tensor) -> Tensor:
            check_cancelled()
            denoised = network(x.to(start.device), sigma.to(start.device), **extra_args)
            progress.advance(len(x) // len(source), denoised)
            return denoised.float().cpu()

        results.append(job(denoise))
        return start

    latent = to_vae_space(model, source)
    sample(model, prompt, Sampler(pose), [*sigmas, 0.0], latent, torch.ones_like(source))
    check_finite("model's output", results[0])
    return results[0]


def levels_at_once(model: Model, prompt: Prompt, source: Tensor) -> int:
    """How many noise levels may share an evaluation. Call it from a job, on a model `for_reading`.

    The batch stays within free memory and within what sampling with CFG will need anyway. Patches
    and timed conditioning assume one level per batch, so any of them means one. So does CFG, which
    would amplify the rounding differences between batch sizes until the replay left the source.
    A transformer may be a flow map, which takes one level's target for its whole batch.
    """
    options = {**model.model_options, **model.model_options["transformer_options"]}
    patched = options.keys() != {"transformer_options"} or any(model.wrappers.values())
    if patched or not is_plain(prompt.positive) or prompt.cfg != 1 or not is_unet(model):
        return 1
    wanted = max(2, SAMPLING_AREA // source[:, 0].numel())
    free = comfy.model_management.get_free_memory(model.load_device)
    needed = 1.5 * model.model.memory_required(source.shape)  # the host's own margin
    return max(1, min(wanted, int(free / needed)))
