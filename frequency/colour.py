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

    A hue is a direction across channels, which AdaIN cannot tell from its mirror images. Of all
    the maps that match the covariance, this one moves x least (Gaussian optimal transport).
    """
    pixels = torch.stack([x, reference.expand_as(x)]).flatten(3)
    means = pixels.mean(3, keepdim=True)
    centred = pixels - means
    covariance, wanted_covariance = _covariances(centred)
    root, inverse_root = _power(covariance, 0.5), _power(covariance, -0.5)
    transport = inverse_root @ _power(root @ wanted_covariance @ root, 0.5) @ inverse_root
    moved = upload(torch.from_numpy(transport.astype(np.float32)), x.device) @ centred[0]
    return (moved + means[1]).reshape(x.shape)


def _covariances(centred: Tensor) -> np.ndarray:
    """These small matrices go to the CPU in float64.

    The transport map squares their condition number, which is large for a picture of few colours.
    A ridge at float32's precision keeps them definite.
    """
    covariance = (centred @ centred.mT / centred.shape[-1]).cpu().numpy().astype(np.float64)
    ridge = 1e-6 * covariance.max((-2, -1), keepdims=True) + 1e-12
    return covariance + ridge * np.eye(centred.shape[-2])


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-15 * values[:, -1:])
    return vectors * values[:, None] ** exponent @ vectors.swapaxes(1, 2)
