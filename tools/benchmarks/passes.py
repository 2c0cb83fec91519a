"""Counting the network's passes."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..host.wired import Job

T = TypeVar("T")


def counted(job: Job, work: Callable[[], T]) -> tuple[T, int]:
    """The work's result, and the passes that it began for each picture, finished or not."""
    rows: list[int] = []

    def begin(_: Any, args: Any) -> None:
        rows.append(len(args[0]))

    with job.model.model.diffusion_model.register_forward_pre_hook(begin):
        result = work()
    return result, sum(rows) // len(job.image)
