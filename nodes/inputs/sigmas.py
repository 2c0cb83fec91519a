"""Checks on SIGMAS inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise

from ...frequency.limits import MAX_STEPS


def noise_levels(sigmas: Sequence[float]) -> tuple[float, ...]:
    """The distinct positive levels of a whole schedule."""
    if not 1 <= len(sigmas) - 1 <= MAX_STEPS:
        raise ValueError(f"sigmas asks for {max(len(sigmas) - 1, 0)} steps. Use 1 to {MAX_STEPS}.")
    falling = all(math.inf > high >= low for high, low in pairwise(sigmas))
    if not falling or sigmas[0] <= 0 or sigmas[-1] != 0:
        raise ValueError(
            "sigmas must fall to 0. Connect a scheduler's output unflipped, whole or its last part."
        )
    return tuple(sigma for sigma in dict.fromkeys(sigmas) if sigma)
