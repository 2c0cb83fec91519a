"""The noise levels that a replay visits.

The noisiest levels add drift and no obedience, so it starts below them, as DDPM-Edit, TurboEdit
and FlowEdit do.
"""

from collections.abc import Sequence

from ...frequency.schedule import NoiseSchedule

LAST_MOST, LAST = 1.5, 0.7  # a last step from a higher ratio cannot finish a guided picture


def spaced(scale: Sequence[float], top: float, count: int) -> tuple[float, ...]:
    """That many levels from `top` down, spaced as the model's own finest `scale` is."""
    below = [sigma for sigma in scale if sigma <= top]
    return tuple(dict.fromkeys(below[len(below) * step // count] for step in range(count)))


def trimmed(levels: tuple[float, ...], top: float, schedule: NoiseSchedule) -> tuple[float, ...]:
    """A user's levels less the noisiest, a quarter at most. One of those may move to the end."""
    skipped = min(sum(sigma > top for sigma in levels), len(levels) // 4)
    abrupt = skipped and schedule.ratio(levels[-1]) > LAST_MOST
    return levels[skipped:] + ((schedule.sigma(LAST),) if abrupt else ())
