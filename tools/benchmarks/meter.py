"""Wall time and peak memory of a piece of work."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import psutil
import torch

Works = dict[str, Callable[[], Any]]


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak: float  # GiB, weights included
    added: float  # GiB, the part of that which was not held before


@dataclass(frozen=True)
class Timings:
    """Each work's fastest round. `noise` is how much longer the slowest rounds took in all."""

    best: dict[str, Cost]
    noise: float

    def __getitem__(self, name: str) -> float:
        return self.best[name].seconds

    def ratio(self, seconds: float, baseline: float) -> str:
        within = abs(seconds / baseline - 1) <= self.noise
        return f"{seconds / baseline:.2f}" + (" (within the timing noise)" if within else "")

    def __str__(self) -> str:
        return f"The fastest round counts. Timing noise: {self.noise:.1%}."


def now() -> float:
    """In seconds, once the device has caught up."""
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure(work: Callable[[], Any], pid: int | None = None) -> Cost:
    """Memory is CUDA's where this process has it and no pid is given, else the resident size."""
    gc.collect()
    process, done = psutil.Process(pid), threading.Event()
    on_gpu = torch.cuda.is_available() and pid is None
    before = torch.cuda.memory_allocated() if on_gpu else process.memory_info().rss
    sizes = [before]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    started = now()
    work()
    seconds = now() - started
    done.set()
    peak = torch.cuda.max_memory_allocated() if on_gpu else max(sizes)
    return Cost(seconds, peak / 2**30, (peak - before) / 2**30)


def take_turns(rounds: int, works: Works, pid: int | None = None) -> Timings:
    """In turn, so that a slow minute on the machine hits all of the works."""
    turns = [{name: measure(work, pid) for name, work in works.items()} for _ in range(rounds)]
    best = {name: min(turn[name] for turn in turns) for name in works}
    slowest = sum(max(turn[name] for turn in turns).seconds for name in works)
    return Timings(best, slowest / sum(cost.seconds for cost in best.values()) - 1)


def tensor_peak(work: Callable[[], Any]) -> int:
    """The most bytes of new tensors alive at once. The resident size misses small, brief ones."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    assert profile.kineto_results
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))
