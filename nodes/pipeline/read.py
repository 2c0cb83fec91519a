"""Step 2: the network reads a region's latent, as the plan asks.

Whatever the source's prediction shares with the target's cancels in a replay. So the source is read
as the target will be sampled: at the same guidance, and with the same references.
"""

from collections.abc import Sequence

from torch import Tensor

from ...frequency.trajectory import Reference
from ..guidance.digest import digest
from ..guidance.reader import Reader, noised
from ..host.patches import is_guided
from ..host.prompts import (
    Prompt,
    at_guidance_1,
    at_guidance_of,
    references_of,
    with_references_of,
    without_control,
)
from .plan import Plan
from .request import Request


def knows_source(r: Request) -> bool:
    """Whether words or references tell the model of the source, so that guidance's bias cancels."""
    wordless = r.source is None or r.source_is_empty or digest(r.source) == digest(r.negative)
    return not wordless or bool(references_of(r.positive))


def reading_prompt(r: Request, plan: Plan) -> Prompt:
    described = with_references_of(r.source or r.negative, r.positive)
    if plan.replay is None:  # a DDIM inversion under guidance would not come back to the source
        return Prompt.alone(at_guidance_1(r.model, described))
    described = at_guidance_of(described, r.positive)
    # With nothing to cancel, CFG would only cancel the negative prompt.
    cancels = knows_source(r) or digest(described) == digest(r.positive)
    # A ControlNet that the source's prompt lacks should act, and not cancel.
    controlled = any(extras.get("control") for _, extras in described)
    negative = r.negative if controlled else without_control(r.negative)
    if not cancels or digest(described) == digest(negative):
        return Prompt.alone(described)
    return Prompt(described, negative, r.cfg).effective


def repeats_source(r: Request, plan: Plan, reading: Prompt) -> bool:
    """Whether the replay would give the source back, but for rounding that CFG can amplify."""
    target = Prompt(r.positive, r.negative, r.cfg).effective
    return plan.replay is not None and not is_guided(r.model) and digest(target) == digest(reading)


def read(reader: Reader, plan: Plan, latent: Tensor, seed: int, items: Sequence[int]) -> Reference:
    """`seed` and `items` pick the noise of each picture. No seed enters a DDIM inversion."""
    if plan.replay is None:
        return Reference(reader.ddim(latent, plan.read_at, second_order=True))
    path = noised(reader.model, latent, plan.read_at, seed, items, not plan.replay.ancestral)
    if plan.injection:
        return reader.for_injection(path, plan.injection, plan.read_at)
    return reader.ddpm(path)
