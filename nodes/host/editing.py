"""A SAMPLER that edits the latent before each step of another."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import comfy.samplers
from torch import Tensor

from ...frequency.carry import Carry
from ...frequency.schedule import nearest, same_level
from .run import Edit, Prepare, Run

Sampler: TypeAlias = comfy.samplers.KSAMPLER

OWN_SIGMAS = {"dpm_fast_function": "dpm_fast", "dpm_adaptive_function": "dpm_adaptive"}


def editing(sampler: Sampler, prepare: Prepare) -> Sampler:
    """The sampler, with the prepared edit applied to its latent before each step."""
    if not isinstance(sampler, comfy.samplers.KSAMPLER):
        raise ValueError(
            f"sampler is a {type(sampler).__name__}, whose latent cannot be edited between steps. "
            "Use one from KSamplerSelect."
        )
    if name := OWN_SIGMAS.get(getattr(sampler.sampler_function, "__name__", "")):
        raise _off_schedule(f"sampler {name}")

    def sample(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        run = Run.in_sampler(model, x, sigmas, options["extra_args"])
        return _sample(sampler.sampler_function, run, prepare(run), model, x, sigmas, **options)

    return Sampler(sample, sampler.extra_options, sampler.inpaint_options)


def _sample(
    function: Callable[..., Tensor],
    run: Run,
    edit: Edit,
    model: Any,
    x: Tensor,
    sigmas: Tensor,
    **options: Any,
) -> Tensor:
    """A sampler that wraps another may bend its sigmas, so the edit goes to the innermost."""
    inner = {
        name: Sampler(partial(_sample, s.sampler_function, run, edit), s.extra_options)
        for name, s in options.items()
        if isinstance(s, comfy.samplers.KSAMPLER)
    }
    if inner:
        return function(model, x, sigmas, **options | inner)
    x = x.float()  # half precision would round the sigmas by which the editor knows a step
    editor = _Editor(run, edit, x, sigmas.tolist()[:-1])
    x = function(_Proxy(model, editor), x, sigmas, **options)
    if len(editor.missed) > len(editor.levels) // 4:
        raise _off_schedule("This sampler")
    return editor.carry.added_to(x) if editor.carry and run.sigmas[-1] else x


class _Editor:
    """Edits the sampler's own x in place or, if it only ever shows copies, carries the edit."""

    def __init__(self, run: Run, edit: Edit, start: Tensor, levels: list[float]) -> None:
        self.run, self.edit, self.start, self.levels = run, edit, start, levels
        self.missed = set(levels)
        self.in_place: bool | None = None
        self.carry: Carry | None = None

    def denoise(self, model: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.in_place is None:
            self.in_place = x.data_ptr() == self.start.data_ptr()
        with self.run.at(self.run.moment(sigma)) as moment:
            shown = self.carry.added_to(x) if self.carry else x
            level = self.levels[nearest(self.levels, moment.sigma)]
            if not same_level(moment.sigma, level):  # between levels, x is a solver's scratch copy
                return model(shown, sigma, *args, **kwargs)
            self.missed.discard(level)
            shown = self.edit(shown, level)
            denoised = model(x.copy_(shown) if self.in_place else shown, sigma, *args, **kwargs)
        if not self.in_place:
            self.carry = Carry(x.clone(), denoised, shown - x)
        return denoised


class _Proxy:
    """Stands in for a sampler's model."""

    def __init__(self, model: Any, editor: _Editor) -> None:
        vars(self).update(_model=model, _editor=editor)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._editor.denoise(self._model, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)


def _off_schedule(sampler: str) -> ValueError:
    return ValueError(
        f"{sampler} picks its own noise levels, so frequency guidance cannot edit the latent "
        "between its steps. Choose another sampler, such as euler or dpmpp_2m."
    )
