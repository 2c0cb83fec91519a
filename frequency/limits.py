"""What no node will work with. The limits lie far above real use."""

import math

from torch import Tensor

MAX_STEPS = 1000
MAX_BYTES = 4 * 2**30


def check_bytes(size: int, what: str, remedy: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} would take {size / 2**30:.1f} GiB, above the limit of "
            f"{MAX_BYTES // 2**30} GiB. {remedy}"
        )


def check_finite(name: str, tensor: Tensor) -> None:
    if not (math.isfinite(tensor.amin()) and math.isfinite(tensor.amax())):  # these copy nothing
        raise ValueError(
            f"{name} holds NaN or infinite values. Check the node that made it; a VAE or model "
            "that overflows in fp16 needs bf16 or fp32."
        )
