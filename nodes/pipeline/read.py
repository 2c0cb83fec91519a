"""Reading a source: the only step, before sampling, that runs the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import ref

import torch
from torch import Tensor

from ...frequency.inversion import Denoiser, ddim_invert, ddpm_invert, draw_noises
from ...frequency.limits import check_bytes
from ...frequency.trajectory import Reference, Trajectory
from ..host.capture import Capture
from ..host.evaluation import evaluate, levels_at_once
from ..host.graph import Progress
from ..host.model import Model, latent_format, noise_schedule, to_model_space
from ..host.patches import for_reading, never_reached
from ..host.prompts import Conditioning, Prompt
from ..host.vae import VAE, encode
from .guides import Injection
from .memo import Memo

TRACE_STEPS = 12
DONOR_RATIO = 0.7  # of noise to signal


def check_size(latent: Sequence[int], tensors: int, remedy: str) -> None:
    check_bytes(4 * torch.Size(latent).numel() * (1 + tensors), "The trajectory", remedy)


def encoded(memo: Memo, model: Model, vae: VAE, pictures: Tensor) -> Tensor:
    return memo.get(model, (ref(vae), pictures), lambda: encode(vae, pictures))


def features_key(trajectory: Trajectory, conditioning: Conditioning, blocks: Sequence[int]) -> Any:
    return ref(trajectory), conditioning, tuple(blocks)


def noised(
    model: Model, latent: Tensor, levels: tuple[float, ...], seed: int, items: Sequence[int]
) -> Trajectory:
    """A latent in the VAE's space under independent noises: a DDPM inversion, yet to be read."""
    source = to_model_space(model, latent.to("cpu", torch.float32, copy=True))
    noises = draw_noises(source, len(levels), seed, items)
    return Trajectory(latent_format(model), noise_schedule(model), source, levels, noises)


@dataclass(frozen=True)
class Reader:
    """A model, and the prompt that describes the source to it."""

    model: Model
    prompt: Prompt
    progress: Progress

    def trace(self, latent: Tensor, levels: tuple[float, ...], second_order: bool) -> Trajectory:
        """DDIM inversion of a latent in the VAE's space."""
        source = to_model_space(self.model, latent.to("cpu", torch.float32, copy=True))
        schedule = noise_schedule(self.model)

        def job(denoise: Denoiser) -> Tensor:
            return ddim_invert(denoise, source, schedule, levels, second_order)

        noises = evaluate(for_reading(self.model), self.prompt, source, levels, job, self.progress)
        return Trajectory(latent_format(self.model), schedule, source, levels, noises)

    def record(self, path: Trajectory, blocks: Sequence[int] = ()) -> Reference:
        """DDPM inversion, with the features of those blocks at every level from the same passes."""
        denoised, features = self.capture(path, path.sigmas, blocks)
        return Reference(replace(path, denoised=denoised), path.sigmas, features)

    def donor(self, path: Trajectory, blocks: Sequence[int]) -> Reference:
        """A transformer's features for every level, from one pass on the noiseless source."""
        level = path.schedule.sigma(DONOR_RATIO)
        clean = replace(path, sigmas=(level,), noises=torch.zeros_like(path.noises[:1]))
        _, features = self.capture(clean, [level], blocks)
        check_captured(features)
        return Reference(path, (level,), features)

    def predict(self, model: Model, path: Trajectory, levels: Sequence[float]) -> Tensor:
        """A patched model's predictions at some levels of a trajectory."""

        def job(denoise: Denoiser) -> Tensor:
            return ddpm_invert(denoise, path, levels, levels_at_once=1)

        return evaluate(model, self.prompt, path.source, path.sigmas, job, self.progress)

    def record_injected(self, injection: Injection) -> Reference:
        """DDPM inversion of the injection's trajectory, under that injection, for a transformer.

        If its reference has no donor's features, the last level gives them, for no extra pass.
        """
        reference, path = injection.reference, injection.reference.trajectory
        levels, last = path.sigmas, path.noises[:0]
        if not reference.features:
            last, features = self.capture(path, path.sigmas[-1:], list(injection.blocks))
            check_captured(features)
            reference, levels = Reference(path, path.sigmas[-1:], features), path.sigmas[:-1]
        model = replace(injection, reference=reference).patch(for_reading(self.model))
        denoised = torch.cat([self.predict(model, path, levels), last]) if levels else last
        return replace(reference, trajectory=replace(path, denoised=denoised))

    def capture(
        self, path: Trajectory, levels: Sequence[float], blocks: Sequence[int]
    ) -> tuple[Tensor, tuple[Mapping[int, Tensor], ...]]:
        """The model's predictions and features at those levels of a trajectory."""
        source, features = path.source, list[Mapping[int, Tensor]]()
        model, capture = for_reading(self.model), Capture(blocks, source.shape[2:])

        def job(denoise: Denoiser) -> Tensor:
            def denoise_and_keep(x: Tensor, sigmas: Tensor) -> Tensor:
                denoised, maps = denoise(x, sigmas), capture.take()
                for first in range(0, len(x), len(source)):
                    features.append({b: f[first : first + len(source)] for b, f in maps.items()})
                size = len(levels) * sum(f.nbytes for f in features[0].values())
                check_bytes(size, "The features", "Use fewer steps, or fewer or smaller pictures.")
                return denoised

            at_once = levels_at_once(model, self.prompt, source)
            return ddpm_invert(denoise_and_keep, path, levels, at_once)

        denoised = evaluate(capture.patch(model), self.prompt, source, levels, job, self.progress)
        return denoised, tuple(features)


def check_captured(features: Sequence[Mapping[int, Tensor]]) -> None:
    if not all(features):
        raise never_reached()
