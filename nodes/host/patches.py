"""MODEL clones that edit the latent, the prediction or the network's features during sampling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .editing import Sampler, editing
from .model import Model
from .run import KEY, Edit, Options, Prepare, Run
from .sites import hooked

STEP_CACHES = ("easycache", "lazycache")

Wrapper = Callable[..., Any]


def edit_latents(model: Model, prepare: Prepare) -> Model:
    """Edit the sampler's own latent before each step."""

    def outer_sample(
        executor: Any, noise: Tensor, latent: Tensor, sampler: Sampler, *args: Any, **kwargs: Any
    ) -> Any:
        return executor(noise, latent, editing(sampler, prepare), *args, **kwargs)

    return wrapped(model, WrappersMP.OUTER_SAMPLE, outer_sample)


def edit_predictions(model: Model, prepare: Prepare) -> Model:
    """Edit the picture that each step predicts: after CFG, before the noise mask."""
    return _during_runs(model, lambda run: _PredictionEditor(run, prepare(run)))


def edit_features(model: Model, prepare: Callable[[Run], Mapping[int, Edit]]) -> Model:
    """Edit the features of some blocks, as (passes, batch, channels, ..., h, w).

    An edit is also told each pass's side of CFG: 0 for the positive, and 1 for the negative.
    """
    return _during_runs(model, lambda run: _FeatureEditor(run, prepare(run)))


def reserve_memory(model: Model, size: Callable[[Sequence[int]], int]) -> Model:
    """Have the host keep `size(latent shape)` bytes free when it loads the model for sampling.

    The host's estimate is a function of the latent's shape alone, so the request is a larger batch.
    """

    def prepare(executor: Any, patcher: Model, shape: torch.Size, *args: Any, **kwargs: Any) -> Any:
        extra = size(shape) / patcher.model.memory_required([1, *shape[1:]])
        return executor(patcher, [shape[0] + extra, *shape[1:]], *args, **kwargs)

    return wrapped(model, WrappersMP.PREPARE_SAMPLING, prepare)


def wrapped(model: Model, point: str, wrapper: Wrapper) -> Model:
    clone = model.clone()
    clone.add_wrapper_with_key(point, KEY, wrapper)
    return clone


def patches_of(model: Model, ours: bool) -> tuple[Any, ...]:
    """All that sets a MODEL apart from its clones, with or without this pack's own guidance."""
    wrappers = [
        (point, key, wrapper)
        for point, keyed in model.wrappers.items()
        for key, wrapper in keyed.items()
        if ours or key != KEY
    ]
    return (
        str(model.patches_uuid),
        wrappers,
        model.model_options,
        model.object_patches,
        model.weight_wrapper_patches,
        model.callbacks,
        model.injections,
        model.attachments,
        model.forced_hooks,
    )


def is_guided(model: Model) -> bool:
    return any(KEY in keyed for keyed in model.wrappers.values())


def for_reading(model: Model) -> Model:
    """The model without this pack's guidance, wherever it is wired, and skipping no pass."""
    model = model.clone()
    drop_step_caches(model.wrappers)
    for point in model.wrappers:
        model.remove_wrappers_with_key(point, KEY)
    return model


def drop_step_caches(wrappers: dict[str, dict[str, Any]]) -> None:
    """They guess a pass from the one before, which only works along a smooth, falling path."""
    for point, keyed in wrappers.items():
        wrappers[point] = {key: w for key, w in keyed.items() if key not in STEP_CACHES}


def never_reached() -> ValueError:
    return ValueError(
        "model never ran the guided part of the network on the whole picture. Remove any node that "
        "compiles, tiles or replaces the network, its input or its guider, and give one prompt "
        "no area."
    )


@dataclass
class _PredictionEditor:
    run: Run
    edit: Edit
    reached: bool = False

    def installed(self, guider: Any) -> AbstractContextManager[None]:
        return _wrapping(guider.model_options, WrappersMP.PREDICT_NOISE, self.predict)

    def predict(self, executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self.reached = True
        with self.run.at(self.run.moment(sigma)) as moment:
            denoised = executor(x, sigma, *args, **kwargs)
        picture = denoised + moment.correction
        return denoised + (self.edit(picture, moment.sigma) - picture)


@dataclass
class _FeatureEditor:
    run: Run
    edits: Mapping[int, Edit]
    seen: set[int] = field(default_factory=set)

    @property
    def reached(self) -> bool:
        return self.seen == self.edits.keys()

    def installed(self, guider: Any) -> AbstractContextManager[None]:
        return _wrapping(self.run.options, WrappersMP.APPLY_MODEL, self.apply_model)

    def apply_model(
        self, executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        if x.shape[2:] != self.run.shape[2:]:  # an area prompt's crop, at an unknown offset
            return executor(x, sigma, *args, **kwargs)
        hook = partial(self.hook, self.run.moment(sigma).sigma, args[3]["cond_or_uncond"])
        with hooked(executor.class_obj.diffusion_model, list(self.edits), x.shape, hook):
            return executor(x, sigma, *args, **kwargs)

    def hook(self, sigma: float, sides: list[int], block: int, features: Tensor) -> Tensor:
        self.seen.add(block)
        passes = features.unflatten(0, (-1, self.run.shape[0]))
        edited = self.edits[block](passes, sigma, sides)
        return features if edited is passes else edited.flatten(0, 1)


def _during_runs(
    model: Model, make_editor: Callable[[Run], _PredictionEditor | _FeatureEditor]
) -> Model:
    """Install an editor once the model is loaded, on options that are that run's own copies."""

    def sampler_sample(executor: Any, *args: Any, **kwargs: Any) -> Any:
        guider, sigmas, extra_args, _, noise, _, noise_mask = args[:7]
        run = Run.of(guider, noise, noise, sigmas, extra_args | {"denoise_mask": noise_mask})
        editor = make_editor(run)
        with editor.installed(guider):
            result = executor(*args, **kwargs)
        if len(run.sigmas) > 1 and not editor.reached:
            raise never_reached()
        return result

    return wrapped(model, WrappersMP.SAMPLER_SAMPLE, sampler_sample)


@contextmanager
def _wrapping(options: Options, point: str, wrapper: Wrapper) -> Iterator[None]:
    """Left in place, it would tie the MODEL into a cycle, and the host could not unload it."""
    wrappers = options["transformer_options"]["wrappers"].setdefault(point, {}).setdefault(KEY, [])
    wrappers.insert(0, wrapper)  # outermost, so that edits apply in the order of their nodes
    try:
        yield
    finally:
        wrappers.remove(wrapper)
