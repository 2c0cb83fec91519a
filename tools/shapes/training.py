"""The training loops of the small models and of their judges."""

import time
from collections.abc import Callable, Sequence

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


def fit(
    network: nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    loss_at: Callable[[float], Tensor],
    rate: float,
    minutes: float,
    path: str,
) -> None:
    """`loss_at(progress)` draws a batch. A moving average of the weights is saved on the way."""
    average = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.99)
    )
    start, step, recent = time.time(), 0, 0.0
    while (progress := (time.time() - start) / (60 * minutes)) < 1:
        step += 1
        network.zero_grad()
        loss = loss_at(progress)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(step / 50, 1, 1.4 * (1 - progress))
            optimizer.step()
        average.update_parameters(network)
        recent += loss.item() / 100
        if step % 100 == 0:
            print(f"step {step}, {progress:.0%}, loss {recent:.4f}", flush=True)
            weights = average.module.state_dict()
            save_file({k: v.half().contiguous() for k, v in weights.items()}, path)
            recent = 0.0


def fit_judge(judge: nn.Module, loss: Callable[[], Tensor], rate: float, steps: int) -> None:
    """`loss()` draws a batch."""
    optimizer = torch.optim.AdamW(judge.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()
