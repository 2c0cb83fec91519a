"""Colour alignment: give a latent the channel statistics of a reference."""

import numpy as np
import torch
from torch import Tensor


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
    centred, _, covariance = _moments(x)
    _, wanted_mean, wanted_covariance = _moments(reference)
    root, inverse_root = _power(covariance, 0.5), _power(covariance, -0.5)
    transport = inverse_root @ _power(root @ wanted_covariance @ root, 0.5) @ inverse_root
    moved = torch.from_numpy(transport.astype(np.float32)).to(x.device) @ centred
    return (moved + wanted_mean).reshape(x.shape)


def _moments(x: Tensor) -> tuple[Tensor, Tensor, np.ndarray]:
    """Centred pixels, their mean, and their covariance.

    That small matrix goes to the CPU in float64: the transport map squares its condition number,
    which is large for a picture of few colours. A ridge at float32's precision keeps it definite.
    """
    pixels = x.flatten(2)
    mean = pixels.mean(2, keepdim=True)
    centred = pixels - mean
    covariance = (centred @ centred.mT / pixels.shape[2]).cpu().numpy().astype(np.float64)
    ridge = 1e-6 * covariance.max((1, 2), keepdims=True) + 1e-12
    return centred, mean, covariance + ridge * np.eye(x.shape[1])


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-15 * values[:, -1:])
    return vectors * values[:, None] ** exponent @ vectors.swapaxes(1, 2)
