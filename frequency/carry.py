"""Carrying an edit of the latent through the steps of a sampler that never took it in."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Carry:
    """The sampler held `x`; the model saw x + `edit` and predicted `denoised`.

    Every solver goes on to a * x + b * denoised, plus noise and small terms from earlier steps.
    Had it taken the edit in, it would stand a * edit further, and regression finds that a.
    """

    x: Tensor
    denoised: Tensor
    edit: Tensor

    def added_to(self, later: Tensor) -> Tensor:
        """A later state of the sampler, as it would have been."""
        own = self.x - _projection(self.x, self.denoised) * self.denoised
        return later + _projection(later, own) * self.edit


def _projection(x: Tensor, onto: Tensor) -> Tensor:
    axes = tuple(range(1, x.ndim))
    length = onto.square().sum(axes, keepdim=True).clamp(min=1e-20)
    return (x * onto).sum(axes, keepdim=True) / length
