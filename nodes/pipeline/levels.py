"""The noise levels that Frequency Translate's replay visits.

The noisiest levels add drift and no obedience, so it starts below them, as DDPM-Edit, TurboEdit
and FlowEdit do. All constants here are ratios of noise to signal.
"""

from ...frequency.schedule import NoiseSchedule
from ..host.model import Model, noise_schedule, scheduled_sigmas

DIFFUSION_START, FLOW_START = 3.4, 6.5
NEW_SUBJECT_START = 20.0  # a flow model settles what it draws very early
LAST_MOST, LAST = 1.5, 0.7  # a last step from higher up cannot finish a guided picture


def spaced(model: Model, steps: int, new_subject: bool) -> tuple[float, ...]:
    """Two thirds of the steps, or three quarters, spaced by the model's own schedule."""
    schedule = noise_schedule(model)
    count = max(round(steps * (3 / 4 if new_subject else 2 / 3)), min(steps, 3))
    fine = scheduled_sigmas(model, "simple", 1000)[:-1]
    fine = [sigma for sigma in fine if sigma <= _start(schedule, new_subject)]
    return tuple(dict.fromkeys(fine[len(fine) * step // count] for step in range(count)))


def trimmed(model: Model, levels: tuple[float, ...], new_subject: bool) -> tuple[float, ...]:
    """A user's levels less the noisiest, a quarter at most. One of those may move to the end."""
    schedule = noise_schedule(model)
    skipped = min(sum(sigma > _start(schedule, new_subject) for sigma in levels), len(levels) // 4)
    abrupt = skipped and schedule.ratio(levels[-1]) > LAST_MOST
    return levels[skipped:] + ((schedule.sigma(LAST),) if abrupt else ())


def _start(schedule: NoiseSchedule, new_subject: bool) -> float:
    flow_start = NEW_SUBJECT_START if new_subject else FLOW_START
    return schedule.sigma(flow_start if schedule.flow else DIFFUSION_START)
