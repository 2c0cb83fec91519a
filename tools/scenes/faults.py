"""Exact answers with the faults of an instruction editor, for Frequency Restore."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..shapes.vae import caching_vae
from ..shapes.world import SIZE
from .tasks import Scene

# isort: split
from frequency_guided_diffusion.frequency.frame import resized

SOURCE_SIDE = 4 * SIZE
MOST_ZOOM, MOST_SHIFT = 0.03, 0.04  # shares of the side
TINT = 0.02  # the deviation of each channel's gain, and of its offset


@dataclass(frozen=True)
class Fault:
    """On each axis, what lay at u lies at `scale` * u + `shift`, in shares of the side."""

    scale: np.ndarray
    shift: np.ndarray
    gain: np.ndarray
    offset: np.ndarray

    @classmethod
    def random(cls, seed: int) -> "Fault":
        rng = np.random.default_rng([seed, 3])
        scale = 1 + rng.uniform(-MOST_ZOOM, MOST_ZOOM, 2)
        shift = (1 - scale) / 2 + rng.uniform(-MOST_SHIFT, MOST_SHIFT, 2)
        return cls(scale, shift, rng.normal(1, TINT, 3), rng.normal(0, TINT, 3))

    def missed_by(self, placement: Any) -> float:
        """By a placement that was found: the most at any edge of the picture, in working pixels."""
        scale, shift = np.subtract(placement, (self.scale, self.shift))
        return float(SIZE * np.abs([shift, shift + scale]).max())

    def __call__(self, picture: Tensor) -> Tensor:
        """Of (1, side, side, 3). A mirror image stands for the border that an editor invents."""
        start = (0.5 - self.shift * picture.shape[1]) / self.scale - 0.5
        planes = [
            ndimage.affine_transform(plane, 1 / self.scale, start, mode="reflect")
            for plane in picture[0].movedim(-1, 0).numpy()
        ]
        tinted = np.stack(planes, -1) * self.gain + self.offset
        return torch.from_numpy(tinted.clip(0, 1)).float()[None]


@torch.inference_mode()
def edited(scene: Scene) -> Tensor:
    """The scene shrunk four times, zoomed, shifted, tinted and sent through the real VAE."""
    faulty = Fault.random(scene.seed)(
        resized(scene.picture(SOURCE_SIDE, SOURCE_SIDE), (SIZE, SIZE))
    )
    return caching_vae().decode(caching_vae().encode(faulty))
