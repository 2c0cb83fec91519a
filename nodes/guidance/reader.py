"""Reading a source: inversions and feature capture, each remembered by all that it depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from ...frequency.inversion import Denoiser, ddim_invert, ddpm_invert, draw_noises
from ...frequency.limits import check_bytes
from ...frequency.trajectory import Features, Reference, Trajectory
from ..host.capture import Capture, model_sites
from ..host.evaluation import evaluate, levels_at_once
from ..host.graph import Progress
from ..host.model import Model, feature_bytes, latent_format, noise_schedule, to_model_space
from ..host.patches import for_reading, never_reached, patches_of
from ..host.prompts import Prompt, references_of
from ..host.vae import VAE, encode
from .digest import digest
from .injection import Injection, InjectionGuide
from .memo import memo

T = TypeVar("T")

DDIM_STEPS = 12


def check_size(latent: Sequence[int], tensors: int, remedy: str) -> None:
    check_bytes(4 * torch.Size(latent).numel() * (1 + tensors), "The trajectory", remedy)


def check_features(
    model: Model,
    injection: Injection,
    latent: Sequence[int],
    levels: int,
    prompt: Prompt,
    remedy: str,
) -> None:
    """A UNet's are kept for each level and each side of CFG, and a transformer's once."""
    sites = model_sites(model)
    copies = 1 if sites.patch else levels * (1 if prompt.cfg == 1 else 2)
    size = copies * sites.numbers(injection.captured, latent) * feature_bytes(model)
    check_bytes(size, "The features", remedy)


def encoded(model: Model, vae: VAE, pictures: Tensor) -> Tensor:
    return memo.get(model, (vae, pictures), lambda: encode(vae, pictures), dear=True)


def noised(
    model: Model,
    latent: Tensor,
    levels: tuple[float, ...],
    seed: int,
    items: Sequence[int],
    antithetic: bool = False,
) -> Trajectory:
    """A latent in the VAE's space under independent noises: a DDPM inversion, yet to be read."""
    source = to_model_space(model, latent.to("cpu", torch.float32, copy=True))
    noises = draw_noises(source, len(levels), seed, items, antithetic)
    return Trajectory(latent_format(model), noise_schedule(model), source, levels, noises)


@dataclass(frozen=True)
class Reader:
    """A model, and the prompt that describes the source to it.

    `name` stands for the prompt in the memo, where that holds copies that are made anew each time.
    """

    model: Model
    prompt: Prompt
    progress: Progress
    name: Any = None

    def ddim(self, latent: Tensor, levels: tuple[float, ...], second_order: bool) -> Trajectory:
        """DDIM inversion of a latent in the VAE's space."""
        source = to_model_space(self.model, latent.to("cpu", torch.float32, copy=True))
        schedule = noise_schedule(self.model)

        def job(denoise: Denoiser) -> Tensor:
            return ddim_invert(denoise, source, schedule, levels, second_order)

        noises = self._remembered(
            (source, levels, second_order),
            lambda: self._evaluate(for_reading(self.model), source, levels, job),
        )
        return Trajectory(latent_format(self.model), schedule, source, levels, noises)

    def ddpm(self, path: Trajectory, blocks: Sequence[int] = ()) -> Reference:
        """DDPM inversion, with the features of those blocks at every level from the same passes."""
        denoised, features = self._capture(path, path.sigmas, blocks)
        return Reference(self._predicted(path, denoised), path.sigmas, features)

    def for_injection(
        self, path: Trajectory, injection: Injection, levels: tuple[float, ...]
    ) -> Reference:
        """The features to inject, with the source's predictions at those levels as it alters them.

        A UNet takes each level's own features, which alter nothing. A transformer takes those of
        one level throughout, so its predictions are read under the injection.
        """
        if model_sites(self.model).patch:
            reference = self.donor(path, injection)
            return self._read_under(injection, reference) if levels == path.sigmas else reference
        denoised, features = self._capture(path, levels, injection.captured)
        _check_captured(features)
        read = self._predicted(path, denoised) if levels == path.sigmas else path
        return Reference(read, levels, features)

    def donor(self, path: Trajectory, injection: Injection) -> Reference:
        """A transformer's features, from the noiseless source or else from the last level."""
        if (level := injection.feature_level) is None:
            level, (_, features) = path.sigmas[-1], self._last(path, injection)
        else:
            clean = replace(path, sigmas=(level,), noises=torch.zeros_like(path.noises[:1]))
            unguided = replace(self, prompt=Prompt.alone(self.prompt.positive))
            _, features = unguided._capture(clean, clean.sigmas, injection.captured)
        _check_captured(features)
        return Reference(path, (level,), features)

    def _last(self, path: Trajectory, injection: Injection) -> tuple[Tensor, Features]:
        return self._capture(path, path.sigmas[-1:], injection.captured)

    def _read_under(self, injection: Injection, reference: Reference) -> Reference:
        path, shares_last = reference.trajectory, injection.feature_level is None
        levels = path.sigmas[:-1] if shares_last else path.sigmas

        def job(denoise: Denoiser) -> Tensor:
            return ddpm_invert(denoise, path, levels, levels_at_once=1)

        def read() -> Tensor:
            model = InjectionGuide(injection, reference).patch(for_reading(self.model))
            parts = [self._evaluate(model, path.source, path.sigmas, job)] if levels else []
            return torch.cat([*parts, self._last(path, injection)[0]] if shares_last else parts)

        denoised = self._remembered((path, injection), read)
        return replace(reference, trajectory=self._predicted(path, denoised))

    def _capture(
        self, path: Trajectory, levels: Sequence[float], blocks: Sequence[int]
    ) -> tuple[Tensor, Features]:
        """The model's predictions and features at those levels of a trajectory."""
        source, features = path.source, list[dict[int, Tensor]]()

        def read() -> tuple[Tensor, Features]:
            model, capture = for_reading(self.model), Capture(blocks, source.shape[2:])

            def job(denoise: Denoiser) -> Tensor:
                def denoise_and_keep(x: Tensor, sigmas: Tensor) -> Tensor:
                    denoised = denoise(x, sigmas)
                    features.extend(capture.take(len(x) // len(source)))
                    return denoised

                at_once = levels_at_once(model, self.prompt, source)
                return ddpm_invert(denoise_and_keep, path, levels, at_once)

            return self._evaluate(capture.patch(model), source, levels, job), tuple(features)

        noises = [path.noise_at(level) for level in levels]
        return self._remembered((source, noises, levels, blocks), read)

    def _predicted(self, path: Trajectory, denoised: Tensor) -> Trajectory:
        return replace(path, denoised=denoised, references=len(references_of(self.prompt.positive)))

    def _evaluate(
        self,
        model: Model,
        source: Tensor,
        levels: Sequence[float],
        job: Callable[[Denoiser], Tensor],
    ) -> Tensor:
        return evaluate(model, self.prompt, source, levels, job, self.progress)

    def _remembered(self, key: Any, read: Callable[[], T]) -> T:
        return memo.get(self.model, (self._digest, key), read)

    @cached_property
    def _digest(self) -> bytes:
        return digest(
            (
                patches_of(self.model, ours=False),
                self.prompt.cfg,
                self.name or self.prompt.effective,
            )
        )


def _check_captured(features: Features) -> None:
    if not all(features):
        raise never_reached()
