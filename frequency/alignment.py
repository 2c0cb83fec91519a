"""FGD's high-frequency alignment, Eqs. 11-13."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .bands import PICTURE_SIDE, Band

Decoder = Callable[[Tensor], Tensor]
"""Latents (batch, channels, h, w) to grey pictures (batch, height, width), differentiably."""

LUMA = (0.299, 0.587, 0.114)
FAINTEST_EDGE = 0.5 / 255  # weaker than this is rounding, not drawing
PROBE = 0.05  # the finite difference that measures curvature, relative to the latent


def grey(pictures: Tensor) -> Tensor:
    """The luma of (batch, height, width, channels) pictures, grey or RGB. Alpha is ignored."""
    if pictures.shape[-1] < len(LUMA):
        return pictures[..., 0].float()
    return pictures[..., :3].float() @ torch.tensor(LUMA, device=pictures.device)


def edge_mask(pictures: Tensor, radius: float, signed: bool = False) -> Tensor:
    """Eq. 12: where the high band of grey pictures exceeds its own root mean square in magnitude.

    `signed` is the equation as printed, "> 0", which selects about half of any picture. The paper's
    FFT would wrap, and take the frame for an edge.
    """
    detail = Band("mirrored", PICTURE_SIDE, above=radius)(pictures)
    edges = detail > 0 if signed else detail.abs() > _rms(detail)
    return edges & (detail.abs().amax((1, 2), keepdim=True) > FAINTEST_EDGE)


def error_gradient(
    latent: Tensor, decode: Decoder, target: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of Eq. 11 at the latent, and the decoded pictures. Works in inference mode."""
    with torch.inference_mode(False), torch.enable_grad():
        latent = latent.clone().requires_grad_()
        pictures = decode(latent)
        error = mask * (pictures.detach() - target)
        (gradient,) = torch.autograd.grad(pictures, latent, 2 * error)
    return gradient, pictures.detach()


def align(latent: Tensor, decode: Decoder, target: Tensor, mask: Tensor, share: float) -> Tensor:
    """Move down the gradient of Eq. 11, by `share` of the way to that line's lowest point."""
    gradient, pictures = error_gradient(latent, decode, target, mask)
    probe = PROBE * _rms(latent) / _rms(gradient).clamp(min=1e-20) * gradient
    change = mask * (pictures - decode(latent - probe))
    # The error along the line is |error - t * change|^2, and 2 <error, change> = <gradient, probe>.
    curvature = 2 * change.square().sum((1, 2)).clamp(min=1e-20)
    lowest = (gradient * probe).sum((1, 2, 3)) / curvature
    return latent - share * lowest.view(-1, 1, 1, 1) * probe


def step_share(scale: float, ratio: float) -> float:
    """Eq. 13's step at a noise-to-signal ratio, damped so that it cannot pass the lowest point.

    On the denoised latent the equation moves by s * ratio * sqrt(1 + ratio^2) gradients. `scale`
    is s in units of the best step, so it means the same for any size, VAE and decoder.
    """
    step = scale * ratio * math.hypot(1, ratio)
    return step / (1 + step)


def _rms(x: Tensor) -> Tensor:
    return x.square().mean(tuple(range(1, x.ndim)), keepdim=True).sqrt()
