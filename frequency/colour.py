"""Colour alignment: give a latent the channel statistics of a reference."""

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
    return (transport.to(x.device) @ centred + wanted_mean).reshape(x.shape)


def _moments(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Centred pixels, their mean, and their covariance: on the CPU, where eigh always exists."""
    pixels = x.flatten(2)
    mean = pixels.mean(2, keepdim=True)
    centred = pixels - mean
    return centred, mean, (centred @ centred.mT / pixels.shape[2]).cpu()


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    floor = 1e-7 * values[:, -1:].clamp(min=1e-12)  # below it an eigenvalue is rounding error
    return vectors * values.maximum(floor)[:, None] ** exponent @ vectors.mT
