"""MODEL clones that edit the latent, the prediction or the UNet's features during sampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from .model import Model
from .samplers import Edit, Plan, Run, Sampler, editing
from .unet import check_hookable, hooked, hooks_ignored

KEY = "frequency_guided_diffusion"

Wrapper = Callable[..., Any]


def edit_latents(model: Model, plan: Plan) -> Model:
    """Edit the sampler's own latent before each step."""

    def outer_sample(
        executor: Any, noise: Tensor, latent: Tensor, sampler: Sampler, *args: Any, **kwargs: Any
    ) -> Any:
        return executor(noise, latent, editing(sampler, plan), *args, **kwargs)

    return wrapped(model, WrappersMP.OUTER_SAMPLE, outer_sample)


def edit_predictions(model: Model, plan: Plan) -> Model:
    """Edit the guider's denoised prediction: after CFG, before the noise mask."""

    def around(run: Run, guider: Any, options: dict[str, Any], sample: Callable[[], Any]) -> Any:
        edit = plan(run)

        def predict(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            return edit(executor(x, sigma, *args, **kwargs), float(sigma.flatten()[0]))

        add_wrapper_with_key(WrappersMP.PREDICT_NOISE, KEY, predict, guider.model_options, True)
        return sample()

    return _around_sampling(model, around)


def edit_features(model: Model, plan: Callable[[Run], dict[int, Edit]]) -> Model:
    """Edit the residual branches of decoder blocks, as (passes, batch, channels, h, w)."""

    def around(run: Run, guider: Any, options: dict[str, Any], sample: Callable[[], Any]) -> Any:
        check_hookable(run.model)
        edits, reached = plan(run), set()

        def apply_model(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Any:
            if x.shape[2:] != run.shape[2:]:  # an area prompt's crop, whose offset is not passed on
                return executor(x, sigma, *args, **kwargs)
            level = float(sigma.flatten()[0])

            def hook(block: int, features: Tensor) -> Tensor:
                reached.add(block)
                return edits[block](features.unflatten(0, (-1, run.shape[0])), level).flatten(0, 1)

            with hooked(executor.class_obj.diffusion_model, list(edits), hook):
                return executor(x, sigma, *args, **kwargs)

        add_wrapper_with_key(WrappersMP.APPLY_MODEL, KEY, apply_model, options, True)
        result = sample()
        if len(run.sigmas) > 1 and reached != set(edits):
            raise hooks_ignored()
        return result

    return _around_sampling(model, around)


def reserve_memory(model: Model, size: Callable[[Sequence[int]], int]) -> Model:
    """Have the host keep `size(latent shape)` bytes free when it loads the model for sampling.

    The host's estimate is a function of the latent's shape alone, so the request is a larger batch.
    """

    def prepare(executor: Any, patcher: Model, shape: torch.Size, *args: Any, **kwargs: Any) -> Any:
        extra = math.ceil(size(shape) / patcher.model.memory_required([1, *shape[1:]]))
        return executor(patcher, [shape[0] + extra, *shape[1:]], *args, **kwargs)

    return wrapped(model, WrappersMP.PREPARE_SAMPLING, prepare)


def wrapped(model: Model, point: str, wrapper: Wrapper) -> Model:
    model = model.clone()
    model.add_wrapper_with_key(point, KEY, wrapper)
    return model


def unguided(model: Model) -> Model:
    """The model without this pack's patches: a source is read as it is, wherever it is wired."""
    model = model.clone()
    for point in model.wrappers:
        model.remove_wrappers_with_key(point, KEY)
    return model


def _around_sampling(
    model: Model, around: Callable[[Run, Any, dict[str, Any], Callable[[], Any]], Any]
) -> Model:
    """Call `around` once the model is loaded. The options it gets are that run's own copies."""

    def sampler_sample(executor: Any, *args: Any, **kwargs: Any) -> Any:
        guider, sigmas, extra_args, _, noise = args[:5]
        run = Run(guider.model_patcher, sigmas.tolist(), noise.shape, noise.device, not noise.any())
        return around(run, guider, extra_args["model_options"], lambda: executor(*args, **kwargs))

    return wrapped(model, WrappersMP.SAMPLER_SAMPLE, sampler_sample)
