"""The example workflows' wiring as functions, for the tests and the benchmarks."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .inprocess import call

Latent = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """What an artist brings. `empty` is the negative prompt, and by default the source's."""

    model: Any
    vae: Any
    image: Tensor
    latent: Latent
    positive: Any
    empty: Any
    cfg: float = 7.5
    steps: int = 20
    seed: int = 0
    described: Any = None
    megapixels: float = 16.0  # which means the picture's own size

    def ddim(self, **widgets: Any) -> Any:
        source = {"model": self.model, "latent": self.latent, "conditioning": self.empty}
        return call("FrequencyDDIMInversion", **source | widgets)

    def ddpm(self, **widgets: Any) -> tuple[Any, Any, Tensor]:
        source = {
            "model": self.model,
            "latent": self.latent,
            "steps": self.steps,
            "seed": self.seed,
        }
        prompts = {"positive": self.empty, "negative": self.empty}
        return call("FrequencyDDPMInversion", **source | prompts | widgets)

    def substitute(self, trajectory: Any, **widgets: Any) -> Any:
        return call(
            "FrequencyBandSubstitute", trajectory=trajectory, **{"model": self.model} | widgets
        )

    def inject(self, trajectory: Any, **widgets: Any) -> Any:
        inputs = {"model": self.model, "conditioning": self.empty}
        return call("HFConvInjectionPatch", trajectory=trajectory, **inputs | widgets)

    def align(self, **widgets: Any) -> Any:
        inputs = {"model": self.model, "vae": self.vae, "image": self.image}
        return call("HFAlignmentGuidance", **inputs | widgets)

    def ksampler(self, **widgets: Any) -> Latent:
        usual = {
            "seed": self.seed,
            "steps": self.steps,
            "sampler_name": "euler",
            "scheduler": "simple",
        }
        return call("KSampler", **self.sampling() | usual | widgets)

    def custom(self, sampler: Any, sigmas: Tensor, **widgets: Any) -> Latent:
        inputs = self.sampling() | {"noise_seed": self.seed} | widgets
        return call("SamplerCustom", sampler=sampler, sigmas=sigmas, **inputs)[0]

    def translate(self, **widgets: Any) -> tuple[Latent, Tensor, Tensor]:
        return call("FrequencyTranslate", **self.translating() | widgets)

    def look(self, image: Tensor, **widgets: Any) -> Any:
        inputs = {"model": self.model, "vae": self.vae, "image": image}
        return call("FrequencyLookGuidance", **inputs | widgets)

    def translating(self) -> dict[str, Any]:
        """Frequency Translate's inputs."""
        pictures = {"model": self.model, "vae": self.vae, "image": self.image}
        prompts = {"positive": self.positive, "negative": self.empty}
        prompts["source"] = self.described or self.empty
        settings = {"cfg": self.cfg, "steps": self.steps, "seed": self.seed}
        return pictures | prompts | settings | {"max_megapixels": self.megapixels}

    def sampling(self) -> dict[str, Any]:
        prompts = {"positive": self.positive, "negative": self.empty, "cfg": self.cfg}
        return {"model": self.model, "latent_image": self.latent, **prompts}


def fbsdiff(job: Job, **widgets: Any) -> Latent:
    return job.ksampler(model=job.substitute(job.ddim(), **widgets))


def replay(job: Job) -> Latent:
    return job.custom(*job.ddpm()[1:])


def style(job: Job, **widgets: Any) -> Latent:
    trajectory, sampler, sigmas = job.ddpm()
    sampler = call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler, **widgets)
    return job.custom(sampler, sigmas)


def injection(job: Job, **widgets: Any) -> Latent:
    trajectory, sampler, sigmas = job.ddpm()
    return job.custom(sampler, sigmas, model=job.inject(trajectory, **widgets))


def alignment(job: Job, **widgets: Any) -> Latent:
    return job.custom(*job.ddpm()[1:], model=job.align(**widgets))


def structure(job: Job, **widgets: Any) -> Latent:
    trajectory, sampler, sigmas = job.ddpm()
    model = job.align(model=job.inject(trajectory, **widgets), **widgets)
    return job.custom(sampler, sigmas, model=model)
