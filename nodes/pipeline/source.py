"""Frequency Translate's source: each way of reading it, done once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from ...frequency.inversion import logarithmic_sigmas
from ...frequency.trajectory import Reference, Trajectory
from ..host.model import noise_schedule
from .guides import Injection
from .memo import Memo
from .read import Reader, noised


@dataclass(frozen=True, eq=False)
class Source:
    """A latent in the VAE's space, to be sampled at `levels` and read in at most `passes`.

    `seed` and `items` pick the noise of each picture.
    """

    memo: Memo
    reader: Reader
    latent: Tensor
    levels: tuple[float, ...]
    passes: int
    seed: int
    items: list[int]

    def traced(self) -> Trajectory:
        """The DDIM inversion, which no seed enters."""
        model = self.reader.model
        levels = logarithmic_sigmas(noise_schedule(model), self.passes, self.levels[0])
        key = self.latent, self.reader.prompt.positive, levels
        return self.memo.get(model, key, lambda: self.reader.trace(self.latent, levels, True))

    def recorded(self, blocks: tuple[int, ...] = ()) -> Reference:
        """The DDPM inversion, with those blocks' features at every level."""
        return self._once(blocks, lambda: self.reader.record(self._noised(), blocks))

    def donor(self, blocks: tuple[int, ...]) -> Reference:
        """A transformer's features, if there is a pass to spare for them."""
        if self.passes <= len(self.levels):
            return Reference(self._noised())
        return self._once(("donor", blocks), lambda: self.reader.donor(self._noised(), blocks))

    def read_under(self, injection: Injection) -> Injection:
        """The injection, with the DDPM inversion that was read under it."""
        settings = {block: repr(extent) for block, extent in injection.blocks.items()}
        read = partial(self.reader.record_injected, injection)
        return replace(injection, reference=self._once(settings, read))

    def _once(self, what: Any, read: Callable[[], Reference]) -> Reference:
        noise = self.levels, self.passes, self.seed, self.items
        key = self.latent, self.reader.prompt.positive, noise, what
        return self.memo.get(self.reader.model, key, read)

    def _noised(self) -> Trajectory:
        return noised(self.reader.model, self.latent, self.levels, self.seed, self.items)
