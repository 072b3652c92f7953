"""Features in coordinates where they are uncorrelated. Lengths are kept, so a penalty on weights is unchanged."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.standardiser import Standardiser
from diffprobe.randomness import stream
from diffprobe.transfer import sent
from diffprobe.workarounds.products import inner_products

_MOST_EIGENVECTORS = 1024
_LEADING_DIRECTIONS = 384
_MOST_FEATURES_A_SAMPLE = 8
_MOST_SAMPLES_A_FEATURE = 4


@dataclass(frozen=True)
class Coordinates:
    """`of_features` maps standardised features (N, D) to (N, `count`). `as_weights` is its transpose."""

    count: int
    of_features: Callable[[Tensor], Tensor]
    as_weights: Callable[[Tensor], Tensor]


def decorrelated(x: Tensor, standardise: Standardiser) -> tuple[Tensor, Coordinates]:
    """x (N, D) in such coordinates, with a column of ones."""
    count, width = x.shape
    sample = standardise(x[:: max(1, count // (16 * width))])
    is_large = min(count, width) > _MOST_EIGENVECTORS
    if is_large and width <= _MOST_FEATURES_A_SAMPLE * count and count < _MOST_SAMPLES_A_FEATURE * width:
        coordinates = _leading_and_rest(sample)
    else:
        coordinates = _eigenbasis(sample)
    rotated = x.new_ones(count, coordinates.count + 1)
    for rows, into in zip(x.split(4096), rotated.split(4096), strict=True):
        into[:, :-1] = coordinates.of_features(standardise(rows))
    return rotated, coordinates


def _eigenbasis(sample: Tensor) -> Coordinates:
    if sample.shape[1] > len(sample):  # then the solution lies in the span of the samples
        values, vectors = _eigenpairs(inner_products(sample, sample) / len(sample))
        basis = F.normalize(vectors[values > 1e-6 * (values.max() + 1)] @ sample)
    else:
        _, basis = _eigenpairs(sample.T @ sample / len(sample))
    return Coordinates(len(basis), lambda features: inner_products(features, basis), lambda theta: theta @ basis)


def _leading_and_rest(sample: Tensor) -> Coordinates:
    """The leading eigenvectors by subspace iteration, then the features less those parts.

    All eigenvectors would take longer than the fit. With this few samples, the penalty outweighs the weak ones anyway.
    """
    columns = sample.T.contiguous()
    start = torch.randn(_LEADING_DIRECTIONS, len(columns), generator=stream("leading directions"))
    basis = sent(start, sample.device)
    for _ in range(2):
        grown = inner_products(columns, inner_products(basis, sample))
        basis = torch.linalg.qr(grown).Q.T.contiguous()
    projected = inner_products(sample, basis)
    _, rotation = _eigenpairs(projected.T @ projected / len(sample))
    basis = rotation @ basis

    def of_features(features: Tensor) -> Tensor:
        leading = inner_products(features, basis)
        return torch.cat([leading, features - inner_products(leading, basis.T)], 1)

    def as_weights(theta: Tensor) -> Tensor:
        leading, rest = theta[:, : len(basis)], theta[:, len(basis) :]
        return rest + (leading - rest @ basis.T) @ basis

    return Coordinates(len(basis) + len(columns), of_features, as_weights)


def _eigenpairs(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues, and the eigenvectors as rows."""
    # The shift leaves the eigenvectors as they are. Without it, dead features make LAPACK return NaN.
    shifted, vectors = torch.linalg.eigh(covariance.double() + torch.eye(len(covariance), device=covariance.device))
    return shifted - 1, vectors.T.float().contiguous()
