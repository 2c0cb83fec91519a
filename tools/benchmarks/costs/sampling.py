"""Frequency Translate against plain sampling and against the published recipes, at SD1.5's size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from ...host.wired import Job
from ...shapes.model import shapes_model
from ...shapes.tasks import restyle
from ...shapes.vae import thrifty_vae
from .. import literal
from ..literal import FBSDIFF_GUIDED, FBSDIFF_STEPS, FGD_STEPS, INVERSION_STEPS
from ..meter import Timings, Works, take_turns
from ..passes import counted
from ..recipes import unread
from ..report import table
from .rig import STEPS, Rig

# isort: split
from frequency_guided_diffusion.nodes.pipeline.plan import BANDS

TIMED = "structure", "style", "contours"  # the other choices cost what one of these does


@dataclass(frozen=True)
class Passes:
    reading: int
    sampling: int

    @property
    def total(self) -> int:
        return self.reading + self.sampling


@dataclass
class _Translating:
    """Runs of one node: on a picture that it has not read, then with a new prompt."""

    job: Job
    keep: str

    def first(self) -> None:
        self.job = unread(self.job)
        self.job.translate(keep=self.keep)

    def again(self) -> None:
        [(tokens, extras)] = self.job.positive
        self.job = replace(self.job, positive=[[tokens * 1.01, extras]])
        self.job.translate(keep=self.keep)


@dataclass(frozen=True)
class _Rates:
    """Timings of `steps` steps, scaled to any number of passes."""

    timings: Timings
    steps: int

    def ours(self, keep: str, passes: Passes) -> float:
        timed, again = _passes(keep, self.steps), self.timings[f"{keep} again"]
        reading = (self.timings[keep] - again) * passes.reading / timed.reading
        return reading + again * passes.sampling / timed.sampling

    def step(self, name: str) -> float:
        return self.timings[name] / self.steps


def sampling(rig: Rig) -> None:
    rates = _Rates(take_turns(rig.rounds, _works(rig.job)), rig.steps)
    encode, decode = rig.plain["encode"], rig.plain["decode"]
    how = (
        f"Steps timed: {rig.steps}; whole runs are extrapolated from those by their passes. "
        f"{rates.timings}"
    )
    table(
        f"Translate against plain sampling: SD1.5's size, {rig.size}x{rig.size}, {STEPS} steps",
        ["keep", "First picture: passes", "Time", "New prompt: passes", "Time", "Peak memory"],
        (_against_plain(rates, keep, encode, decode) for keep in TIMED),
        f"Time and memory are ratios to plain sampling: {2 * STEPS} passes, at "
        f"{rates.step('plain'):.3g} s a step. Both include the VAE's decode ({decode:.3g} s), "
        f"and a first picture its encode ({encode:.3g} s). A pass counts once it begins. {how}",
    )
    table(
        "A first picture against the published recipes, less the VAE",
        ["keep", "Recipe", "Their passes", "Ours", "Speed-up", "Ours at their steps", "Speed-up"],
        _against_published(rates),
        f"The first speed-up is mostly one of settings: we ask for {STEPS} steps, of which "
        f"style skips the noisiest, where FBSDiff samples {FBSDIFF_STEPS} and FGD "
        f"{FGD_STEPS}. The second gives us as many sampling steps as they take. What differs then "
        "is FBSDiff's inversion. FGD "
        f"style reads only the levels that it samples, without CFG, on both sides. {how}",
    )


def _works(job: Job) -> Works:
    """Translate gets a VAE that costs nothing, so that only its steps are extrapolated."""
    thrifty = replace(job, vae=thrifty_vae())
    with torch.inference_mode():  # it is remembered
        thrifty.vae.encode(job.image)
    works: Works = {"plain": job.ksampler}
    for keep in TIMED:
        translating = _Translating(thrifty, keep)
        works |= {keep: translating.first, f"{keep} again": translating.again}
    source = literal.source_of(job)
    step = partial(literal.of_job(job).ddim_step, source, 500, 480)
    return works | {
        "single": lambda: [step(0) for _ in range(job.steps)],
        "pair": lambda: [step(7.5) for _ in range(job.steps)],
    }


@cache
def _passes(keep: str, steps: int) -> Passes:
    """Counted on the shapes UNet, which has the same schedule."""
    translating = _Translating(replace(restyle(shapes_model(), 1).job, steps=steps), keep)
    (_, first), (_, again) = (
        counted(translating.job, run) for run in (translating.first, translating.again)
    )
    return Passes(first - again, again)


def _against_plain(rates: _Rates, keep: str, encode: float, decode: float) -> list[object]:
    passes, timings = _passes(keep, STEPS), rates.timings
    plain = STEPS * rates.step("plain") + decode
    first = timings.ratio(encode + rates.ours(keep, passes) + decode, encode + plain)
    again = timings.ratio(rates.ours(keep, replace(passes, reading=0)) + decode, plain)
    memory = timings.best[keep].peak / timings.best["plain"].peak
    return [keep, passes.total, first, passes.sampling, again, f"{memory:.2f}"]


def _against_published(rates: _Rates) -> Iterator[list[object]]:
    def simple(reads: int, steps: int) -> tuple[str, float, int]:
        seconds = reads * rates.step("single") + steps * rates.step("pair")
        return f"{reads + 2 * steps:,}", seconds, steps

    reconstruction = (INVERSION_STEPS - 1) + (FBSDIFF_GUIDED - 1)  # steps between levels
    for keep, recipe, (passes, seconds, steps) in (
        ("contours", "FBSDiff", simple(reconstruction, FBSDIFF_STEPS)),
        ("contours", "FBSDiff++", simple(FBSDIFF_STEPS, FBSDIFF_STEPS)),
        ("style", "FGD style", simple(FGD_STEPS, FGD_STEPS)),
    ):
        usual = _passes(keep, STEPS)
        equal = Passes(usual.reading if keep in BANDS else steps, 2 * steps)
        row: list[object] = [keep, recipe, passes]
        for ours in (usual, equal):
            row += [ours.total, rates.timings.ratio(seconds, rates.ours(keep, ours))]
        yield row
