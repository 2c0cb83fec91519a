"""Wall time and peak memory of a piece of work."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil
import torch


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak: float  # GiB, weights included


def measure(work: Callable[[], Any], pid: int | None = None) -> Cost:
    """Peak memory is CUDA's where this process has it, else the process's resident size."""
    process, done, sizes = psutil.Process(pid), threading.Event(), [0]
    on_gpu = torch.cuda.is_available() and pid is None

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    gc.collect()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    if on_gpu:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    done.set()
    return Cost(seconds, (torch.cuda.max_memory_allocated() if on_gpu else max(sizes)) / 2**30)


def best_of(rounds: int, works: dict[str, Callable[[], Any]]) -> dict[str, Cost]:
    """The works take turns, so that a slow minute on the machine hits all of them."""
    costs = [{name: measure(work) for name, work in works.items()} for _ in range(rounds)]
    return {name: min(cost[name] for cost in costs) for name in works}
