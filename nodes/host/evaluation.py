"""Running the model on the source, under the host's loading, conditioning, progress and cancel."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import comfy.model_management
import comfy.sample
import comfy.utils
import latent_preview
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...frequency.inversion import Denoiser
from ...frequency.limits import check_bytes
from ...frequency.trajectory import Trajectory
from .model import Model, to_vae_space
from .patches import unguided, wrapped
from .samplers import Sampler
from .unet import hooked, hooks_ignored

T = TypeVar("T")
Conditioning = list[Any]

# With these, the host takes a batch's first sigma for all of it, or sizes a tensor to the batch.
ONE_LEVEL_KEYS = {"control", "hooks", "gligen", "mask", "start_percent", "end_percent"}
SAMPLING_AREA = 2 * 64 * 64  # latent pixels in one CFG step at 512x512


@dataclass(frozen=True)
class Prompt:
    positive: Conditioning
    negative: Conditioning
    cfg: float = 1.0


def evaluate(
    model: Model,
    prompt: Prompt,
    source: Tensor,
    sigmas: Sequence[float],
    job: Callable[[Denoiser], T],
) -> T:
    """Run a job that evaluates the model once for each of the sigmas, on CPU tensors."""
    model = unguided(model)
    return _evaluate(
        model, prompt, source, sigmas, job, latent_preview.prepare_callback(model, len(sigmas))
    )


def levels_at_once(model: Model, prompt: Prompt, source: Tensor) -> int:
    """How many noise levels may share an evaluation. Call it from a job, when the model is loaded.

    The batch stays within free memory and within what sampling with CFG will need anyway. Patches
    and timed conditioning assume one level per batch, so any of them means one. So does CFG, which
    would amplify the rounding differences between batch sizes until the replay left the source.
    """
    options = {**model.model_options, **model.model_options["transformer_options"]}
    patched = options.keys() != {"transformer_options"} or any(unguided(model).wrappers.values())
    timed = any(ONE_LEVEL_KEYS & extras.keys() for _, extras in prompt.positive)
    if patched or timed or prompt.cfg != 1:
        return 1
    wanted = max(2, SAMPLING_AREA // source[:, 0].numel())
    free = comfy.model_management.get_free_memory(model.load_device)
    needed = 1.5 * model.model.memory_required(source.shape)  # the host's own margin
    return max(1, min(wanted, int(free / needed)))


def capture_features(
    model: Model,
    conditioning: Conditioning,
    trajectory: Trajectory,
    sigmas: Sequence[float],
    blocks: Sequence[int],
) -> list[dict[int, Tensor]]:
    """The source's features by sigma and block, on the CPU. Each pass ends at the last block."""
    source, passes = trajectory.source, dict[int, list[Tensor]]()

    def keep(block: int, features: Tensor) -> Tensor:
        passes.setdefault(block, []).extend(features.to("cpu", copy=True).split(len(source)))
        if block == max(blocks):
            raise _Enough
        return features

    def apply_model(executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if x.shape[2:] == source.shape[2:]:  # not an area prompt's crop
            with suppress(_Enough), hooked(executor.class_obj.diffusion_model, blocks, keep):
                executor(x, *args, **kwargs)
        return x

    def capture(denoise: Denoiser, sigma: float) -> dict[int, Tensor]:
        passes.clear()
        denoise(trajectory.at(sigma), torch.full((len(source),), sigma))
        if not passes:
            raise hooks_ignored()
        features = {block: torch.stack(prompts).mean(0) for block, prompts in passes.items()}
        size = len(sigmas) * sum(f.nbytes for f in features.values())
        check_bytes(size, "The features", "Use fewer blocks or steps, or a smaller batch.")
        return features

    model = wrapped(unguided(model), WrappersMP.APPLY_MODEL, apply_model)
    model.model_options.pop("sampler_post_cfg_function", None)  # PAG and SAG add spoiled passes
    progress = comfy.utils.ProgressBar(len(sigmas))
    return _evaluate(
        model,
        Prompt(conditioning, conditioning),
        source,
        sigmas,
        lambda denoise: [capture(denoise, sigma) for sigma in sigmas],
        lambda step, *_: progress.update_absolute(step + 1),
    )


class _Enough(Exception):
    """Ends a UNet pass whose features are all captured."""


def _evaluate(
    model: Model,
    prompt: Prompt,
    source: Tensor,
    sigmas: Sequence[float],
    job: Callable[[Denoiser], T],
    progress: Callable[..., None],
) -> T:
    """The host prepares a model only for a sampler, so the job poses as one."""
    results: list[T] = []

    def sample(
        network: Any, start: Tensor, _: Tensor, extra_args: Any, callback: Any, disable: bool
    ) -> Tensor:
        done = 0

        def denoise(x: Tensor, sigma: Tensor) -> Tensor:
            nonlocal done
            comfy.model_management.throw_exception_if_processing_interrupted()
            denoised = network(x.to(start.device), sigma.to(start.device), **extra_args)
            done += len(x) // len(source)
            callback({"i": done - 1, "x": x, "denoised": denoised})
            return denoised.float().cpu()

        results.append(job(denoise))
        return start

    comfy.sample.sample_custom(
        model,
        torch.zeros_like(source),
        prompt.cfg,
        Sampler(sample),
        torch.tensor([*sigmas, 0.0]),
        prompt.positive,
        prompt.negative,
        to_vae_space(model, source),
        callback=progress,
        seed=0,
    )
    return results[0]
