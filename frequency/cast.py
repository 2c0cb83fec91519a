"""One colour map for a whole picture. Pictures are (1, 3, h, w), in 0..1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .device import upload

SAMPLES = 2**14  # pixels that a fit looks at, at least
RIDGE = 1e-4  # colours that vary less than this, as a variance, are left as they are
TOLERANCES = 0.08, 0.05, 0.03, 0.02, 0.015, 0.015  # of each round of a robust fit


@dataclass(frozen=True, eq=False)
class Cast:
    """A colour becomes `matrix` @ colour + `offset`."""

    matrix: Tensor
    offset: Tensor

    def __call__(self, picture: Tensor) -> Tensor:
        """The channels are on the third axis from the end."""
        return (picture.movedim(-3, -1) @ self.matrix.T + self.offset).movedim(-1, -3)

    def to(self, device: torch.device) -> "Cast":
        return Cast(upload(self.matrix, device), upload(self.offset, device))


def fit_cast(given: Tensor, wanted: Tensor, weights: Tensor, robust: bool = False) -> Cast:
    """By least squares. A `robust` fit follows the colours that changed least, and no others."""
    step = max(int((weights.numel() / SAMPLES) ** 0.5), 1)
    x, y, prior = (t[0, :, ::step, ::step].flatten(1).T.cpu() for t in (given, wanted, weights))
    cast = Cast(torch.eye(3), torch.zeros(3)) if robust else _solve(x, y, prior, RIDGE)
    for tolerance in TOLERANCES if robust else ():
        error = (x @ cast.matrix.T + cast.offset - y).square().mean(1, keepdim=True)
        cast = _solve(x, y, prior / (1 + error / tolerance**2) ** 4, 10 * RIDGE)
    return cast.to(given.device)


def _solve(x: Tensor, y: Tensor, weights: Tensor, ridge: float) -> Cast:
    shares = weights / weights.sum().clamp(min=1e-20)
    mean, shift = (shares * x).sum(0), (shares * (y - x)).sum(0)
    weighted = (shares * (x - mean)).T
    gram = weighted @ (x - mean) + ridge * torch.eye(3)
    change = torch.linalg.solve(gram, weighted @ (y - x - shift)).T
    return Cast(torch.eye(3) + change, shift - change @ mean)
