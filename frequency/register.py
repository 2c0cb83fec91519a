"""Finding the zoom and the shift that an editor gave a picture, on each axis.

Phase correlation of edge maps finds the shift roughly. Robust Gauss-Newton steps then refine all
four numbers, from coarse to fine. They match colours through a map of their own in each tile, so
an edit may change any colour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
import torch.nn.functional as F
from torch import Tensor

from .filters import blurred, power, ramp
from .frame import Size, fitted, resized

FINEST, COARSEST = 2**16, 2**10  # pixels of the levels of the pyramid
ZOOMS = 1.0, 0.95, 1.05, 0.9, 1.1  # that the rough search tries
MOST_SHIFT = 0.15  # of the side
STEPS = 6  # on each level
TILE = 16  # pixels along the side of a tile that shares a colour map
EDGE = 0.04  # the slope at which an edge counts almost in full
SURE = 0.45  # the least agreement at which pictures count as lined up
ASTRAY = 0.7  # pixels of shift, asked for by a tile, at which it half agrees
QUIET = 1e-5  # the power of detail that is only noise
CLOSE = 0.7  # below this agreement the edit is redrawn, and its lines may lie beside the edges
NOTICEABLE, DRAWN = 0.1, 1.5  # pixels that a close fit, and any other, must move to move anything


class Placement(NamedTuple):
    """On each axis, the source's point u lies at `scale` * u + `shift` in the edit.

    Both count shares of the side.
    """

    scale: tuple[float, float]
    shift: tuple[float, float]

    def undone(self, edit: Tensor, size: Size) -> tuple[Tensor, Tensor]:
        """An edit of (h, w, 3) on the source's grid of that size, and where it covers that."""
        maps = resized(edit[None], size).to(edit.device).movedim(-1, 1)
        return (maps, torch.ones_like(maps[:, :1])) if self == IN_PLACE else self.warped(maps)

    def warped(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Maps on the edit's grid, moved to the source's, and 1 where they cover it."""
        rows, columns = (
            2 * (scale * (torch.arange(side, device=maps.device) + 0.5) / side + shift) - 1
            for side, scale, shift in zip(maps.shape[2:], *self, strict=True)
        )
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None]
        seen = (rows.abs() < 1)[:, None] & (columns.abs() < 1)
        moved = F.grid_sample(maps, grid, "bicubic", "reflection", align_corners=False)
        return moved, seen[None, None].float()

    def lost(self, seen: Tensor) -> Tensor:
        """1 beyond the edit's border, falling to 0 just within it."""
        return ramp(blurred(seen, 1.0), 0.95, 0.6)


IN_PLACE = Placement((1.0, 1.0), (0.0, 0.0))


def register(source: Tensor, edit: Tensor) -> Placement | None:
    """Of pictures as (h, w, 3). None if they cannot be lined up."""
    area = min(edit.shape[0] * edit.shape[1], source.shape[0] * source.shape[1], FINEST)
    size = fitted(source.shape[:2], area, 1)
    pyramid = [torch.cat([resized(p[None], size) for p in (source, edit)]).movedim(-1, 1)]
    while pyramid[-1][0, 0].numel() >= 4 * COARSEST:
        half = tuple(side // 2 for side in pyramid[-1].shape[2:])
        pyramid.append(F.interpolate(pyramid[-1], half, mode="bilinear", antialias=True))
    placement = _rough(pyramid[max(len(pyramid) - 2, 0)])
    for pair in reversed(pyramid[:-1] or pyramid):
        bands = _bands(pair)
        for _ in range(STEPS):
            placement = _stepped(placement, _Fit.of(bands, placement), pair.shape[2:])
    found, unmoved = (_Fit.of(bands, p).agreement() for p in (placement, IN_PLACE))
    ends = np.abs(np.cumsum(placement[::-1], 0) - [[0], [1]]) * size
    if max(found, unmoved) < SURE:
        return None
    least = NOTICEABLE if found > CLOSE else DRAWN
    return placement if found > unmoved and ends.max() > least else IN_PLACE


class _Fit(NamedTuple):
    """For each tile: how well colour maps take the source's detail to the edit's.

    Attributes:
        moments: The second moments of what is left unexplained of the edit, and of its slopes
            with respect to both shifts and both zooms.
        explained: The share of the edit's detail that is explained.
        shared: The size of the detail in whichever picture has less.
    """

    moments: Tensor
    explained: Tensor
    shared: Tensor

    @classmethod
    def of(cls, bands: Tensor, placement: Placement) -> "_Fit":
        moved, seen = placement.warped(bands[1:, :3])
        seen = (blurred(seen, 1.0) > 0.99).float()
        rows, columns = ((torch.arange(side) + 0.5) / side - 0.5 for side in bands.shape[2:])
        down, across = torch.gradient(moved, dim=(2, 3))
        parts = [moved, down, across, down * rows[:, None], across * columns]
        x, y = _tiles(bands[:1] * seen), _tiles(torch.cat(parts, 1) * seen)
        gram = x @ x.mT + QUIET / 10 * TILE**2 * torch.eye(4)
        left = (y - y @ x.mT @ torch.linalg.solve(gram, x)).unflatten(1, (5, 3)).flatten(2)
        moments = left @ left.mT / left.shape[2]
        own, theirs = (t[:, :3].square().mean((1, 2)) for t in (x, y))
        explained = (theirs - moments[:, 0, 0]) / (theirs + QUIET)
        return cls(moments, explained, torch.minimum(own, theirs).sqrt())

    def agreement(self) -> float:
        """The share of the shared detail that is explained, in tiles that ask for no shift."""
        slopes = self.moments[:, 1:3, 1:3] + QUIET / 10 * torch.eye(2)
        asked = torch.linalg.solve(slopes, self.moments[:, 1:3, 0]).norm(dim=1)
        agrees = self.explained / (1 + (asked / ASTRAY) ** 2)
        return float((agrees * self.shared).sum() / self.shared.sum().clamp(min=1e-9))


def _stepped(placement: Placement, fit: _Fit, size: Sequence[int]) -> Placement:
    """One Gauss-Newton step. A tile counts for more the better it is explained."""
    weights = fit.explained**2 / (fit.moments[:, 0, 0] + QUIET)
    normal = (fit.moments * weights[:, None, None]).sum(0)
    step = -torch.linalg.solve(normal[1:, 1:] + 1e-5 * torch.eye(4), normal[1:, 0])
    shift, zoom = step.view(2, 2).numpy() / size
    scale = np.multiply(placement.scale, 1 + zoom)
    moved = placement.shift + np.multiply(placement.scale, shift - zoom / 2)
    return Placement(tuple(scale.tolist()), tuple(moved.tolist()))


def _bands(pictures: Tensor) -> Tensor:
    """The middle frequencies of their colours and of their edges, which is what a sketch draws."""
    maps = torch.cat([pictures, _edges(pictures)], 1)
    return blurred(maps, 0.7) - blurred(maps, 3.0)


def _edges(pictures: Tensor) -> Tensor:
    down, across = torch.gradient(blurred(pictures, 1.0), dim=(2, 3))
    return ((power(down) + power(across)) / EDGE**2).tanh()


def _rough(pair: Tensor) -> Placement:
    edges = _edges(pair)
    sides = np.array(edges.shape[2:])
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in sides))
    reach = [np.abs(scipy.fft.fftfreq(side)) <= MOST_SHIFT for side in sides]

    def spectrum(maps: Tensor) -> np.ndarray:
        return scipy.fft.fft2((maps - maps.mean())[0, 0].numpy() * window)

    found, wanted = [], spectrum(edges[:1]).conj()
    for zoom in ZOOMS:
        centred = Placement((zoom, zoom), ((1 - zoom) / 2,) * 2)
        cross = spectrum(centred.warped(edges[1:])[0]) * wanted
        likeness = scipy.fft.ifft2(cross / (np.abs(cross) ** 0.5 + 1e-9)).real * np.outer(*reach)
        peak = np.unravel_index(likeness.argmax(), likeness.shape)
        y, x = ((peak / sides + 0.5) % 1 - 0.5) * zoom + centred.shift
        found.append((likeness.max(), Placement(centred.scale, (float(y), float(x)))))
    return max(found, key=lambda pair: pair[0])[1]


def _tiles(maps: Tensor) -> Tensor:
    """(1, channels, h, w) to (tiles, channels, pixels)."""
    maps = F.pad(maps, (0, -maps.shape[3] % TILE, 0, -maps.shape[2] % TILE))
    return F.pixel_unshuffle(maps.transpose(0, 1), TILE).flatten(2).permute(2, 0, 1)
