"""Moving tensors to where the model runs."""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for the device's queued work, where that is safe."""
    return tensor.to(device, non_blocking=device.type == "cuda")
