"""Step 2: the network reads a region's latent, as the plan asks."""

from collections.abc import Sequence

from torch import Tensor

from ...frequency.trajectory import Reference
from ..guidance.reader import Reader, noised
from .plan import Plan


def read(reader: Reader, plan: Plan, latent: Tensor, seed: int, items: Sequence[int]) -> Reference:
    """`seed` and `items` pick the noise of each picture. No seed enters a DDIM inversion."""
    if not plan.replays:
        return Reference(reader.ddim(latent, plan.read_at, second_order=True))
    path = noised(reader.model, latent, plan.read_at, seed, items)
    if plan.injection:
        return reader.for_injection(path, plan.injection, plan.read_at)
    return reader.ddpm(path)
