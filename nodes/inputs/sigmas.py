"""Checks on SIGMAS inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise

from ...frequency.limits import MAX_STEPS
from ...frequency.schedule import TOLERANCE, NoiseSchedule

HIGHEST = 1e4  # twice what any of the host's schedulers can be set to


def noise_levels(sigmas: Sequence[float], schedule: NoiseSchedule) -> tuple[float, ...]:
    """The distinct positive levels of a whole schedule."""
    if not 1 <= len(sigmas) - 1 <= MAX_STEPS:
        raise ValueError(f"sigmas asks for {max(len(sigmas) - 1, 0)} steps. Use 1 to {MAX_STEPS}.")
    falling = all(math.inf > high >= low for high, low in pairwise(sigmas))
    if not falling or sigmas[0] <= 0 or sigmas[-1] != 0:
        raise ValueError(
            "sigmas must fall to 0. Connect a scheduler's output unflipped, whole or its last part."
        )
    if sigmas[0] > (1 + TOLERANCE if schedule.flow else max(schedule.sigma_max, HIGHEST)):
        raise ValueError(
            f"sigmas begin at {sigmas[0]:.3g}, but this model's end at {schedule.sigma_max:.3g}. "
            "Use a scheduler that takes the model, such as BasicScheduler."
        )
    return tuple(sigma for sigma in dict.fromkeys(sigmas) if sigma)
