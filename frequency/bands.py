"""Frequency bands of the last two axes: FBSDiff's diagonal DCT masks and FGD's round FFT masks.

Both are real matrix products in float32, which every device offers at every size. FGD's masks
depend on |u| and |v| alone, so the real Hartley basis filters exactly as the complex FFT does.
"mirrored" is the FFT of a map reflected at its borders, so that opposite sides never meet.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .device import upload

Transform = Literal["dct", "fft", "mirrored"]

# The sides of the maps on which the papers state their thresholds.
LATENT_SIDE, FEATURE_SIDE, PICTURE_SIDE = 64, 16, 512


@dataclass(frozen=True)
class Band:
    """The frequencies f with above < f <= up_to, where f is u + v (DCT) or hypot(u, v).

    Thresholds count bins of a square map of `side`, and scale per axis on any other map.
    """

    transform: Transform
    side: float
    above: float = -math.inf
    up_to: float = math.inf

    def __call__(self, x: Tensor) -> Tensor:
        """The part of x that lies in the band, in float32."""
        x = x.float()
        kept = x if self.up_to == math.inf else self._low_pass(x, self.up_to)
        return kept if self.above < 0 else kept - self._low_pass(x, self.above)

    def at_factor(self, factor: int) -> "Band":
        """A latent band, for a VAE that shrinks by `factor`: the same detail in picture pixels."""
        return replace(self, side=PICTURE_SIDE / factor)

    def mask(self, height: int, width: int) -> Tensor:
        """The band's bins, in the order of scipy.fft.dctn or numpy.fft.fft2."""
        frequency = _frequencies(self.transform, self.side, height, width)
        return torch.from_numpy((self.above < frequency) & (frequency <= self.up_to))

    def spectrum(self, x: Tensor) -> Tensor:
        """The real coefficients of x, every bin, in the order of `mask`."""
        rows, columns, _ = _factors(Band(self.transform, self.side), x.shape[-2:], x.device)
        return rows @ x.float() @ columns.T

    def _low_pass(self, x: Tensor, cutoff: float) -> Tensor:
        band = Band(self.transform, self.side, up_to=cutoff)
        rows, columns, mask = _factors(band, x.shape[-2:], x.device)
        return rows.T @ (mask * (rows @ x @ columns.T)) @ columns


FBSDIFF_BANDS = {
    "low": Band("dct", LATENT_SIDE, up_to=80),
    "mid": Band("dct", LATENT_SIDE, above=5, up_to=80),
    "high": Band("dct", LATENT_SIDE, above=5),
}
STYLE_RADIUS, INJECTION_RADIUS, EDGE_RADIUS = 5.0, 3.0, 20.0  # FGD, section 5.1
STYLE_BAND = Band("fft", LATENT_SIDE, up_to=STYLE_RADIUS)


def substitute(x: Tensor, reference: Tensor, band: Band) -> Tensor:
    """x with the reference's content in the band: FBSDiff Eq. 7, FGD Eqs. 9 and 14."""
    return x + band(reference.float() - x)


def _frequencies(transform: Transform, side: float, height: int, width: int) -> np.ndarray:
    def axis(size: int) -> np.ndarray:
        k = np.arange(size)
        bins = {"dct": k, "fft": np.minimum(k, size - k), "mirrored": k / 2}[transform]
        return bins * side / size

    u, v = axis(height)[:, None], axis(width)
    return u + v if transform == "dct" else np.sqrt(u**2 + v**2)


def _basis(transform: Transform, size: int, bins: np.ndarray) -> np.ndarray:
    """Those rows of the orthonormal DCT-II or Hartley matrix."""
    k, n = bins[:, None], np.arange(size)
    if transform != "fft":
        return np.cos(np.pi * k * (n + 0.5) / size) * np.sqrt(np.where(k == 0, 1, 2) / size)
    angle = 2 * np.pi * k * n / size
    return (np.cos(angle) + np.sin(angle)) / np.sqrt(size)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # the cache also serves callers that differentiate
def _factors(band: Band, size: torch.Size, device: torch.device) -> list[Tensor]:
    """Row basis, column basis and mask, less the rows and columns that the mask zeroes."""
    height, width = size
    mask = band.mask(height, width).numpy()
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    factors = (
        _basis(band.transform, height, rows),
        _basis(band.transform, width, columns),
        mask[np.ix_(rows, columns)],
    )
    return [upload(torch.from_numpy(factor.astype(np.float32)), device) for factor in factors]
