"""Colour alignment: give a latent the channel statistics of a reference."""

import numpy as np
import torch
from torch import Tensor

from .device import upload


def adain(x: Tensor, reference: Tensor) -> Tensor:
    """FGD Eq. 10: x with the reference's spatial mean and deviation, channel by channel."""
    (deviation, mean), (wanted_deviation, wanted_mean) = (
        torch.std_mean(t, dim=(-2, -1), correction=0, keepdim=True) for t in (x, reference)
    )
    return (x - mean) * (wanted_deviation / deviation.clamp(min=1e-6)) + wanted_mean


def match_covariance(x: Tensor, reference: Tensor) -> Tensor:
    """AdaIN for all channels together: x with the reference's mean and covariance.

    A hue is a direction across channels, which AdaIN cannot tell from its mirror images.
    """
    pixels = torch.stack([x, reference.expand_as(x)]).flatten(3)
    means = pixels.mean(3, keepdim=True)
    centred = pixels - means
    covariances = centred @ centred.mT / pixels.shape[3]
    return (transport(covariances) @ centred[0] + means[1]).view_as(x)


def transport(covariances: Tensor) -> Tensor:
    """Of the maps from the first covariance to the second, the one that moves least.

    This is Gaussian optimal transport. It squares a condition number that is large for a picture
    of few colours, so the small matrices go to the CPU in float64, with a ridge at float32's
    precision.
    """
    pair = covariances.cpu().numpy().astype(np.float64)
    if not np.isfinite(pair).all():
        raise ValueError(
            "The latent overflowed, so its colours cannot be matched. Check that sigmas come from "
            "this model's scheduler, and lower cfg."
        )
    own, wanted = pair + (1e-6 * pair.max((-2, -1), keepdims=True) + 1e-12) * np.eye(pair.shape[-1])
    root = _power(wanted, 0.5)
    matrix = root @ _power(root @ own @ root, -0.5) @ root
    return upload(torch.from_numpy(matrix.astype(np.float32)), covariances.device)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-15 * values[..., -1:])
    return vectors * values[..., None, :] ** exponent @ vectors.swapaxes(-2, -1)
