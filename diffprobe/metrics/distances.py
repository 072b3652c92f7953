"""The Fréchet distance and the kernel distance between two sets of features, with their intervals."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from diffprobe.metrics.uncertainty import Estimate, around, pair_noise, resampled_means, skewed, variance_of_mean

_MOST_PAIRS = 2**23
_ROWS_FOR_PAIR_VARIANCE = 400


def frechet_distance(generated: Tensor, real: Tensor) -> Estimate:
    """|m1 - m2|^2 + tr(S1 + S2 - 2 (S1 S2)^(1/2)) for features (N, D) and (M, D).

    It is biased upwards, the more the fewer samples there are. The interval is of its mean at these sample counts.
    """
    value, influences = _frechet(generated.double(), real.double())
    return _of_two_samples(value, influences, sum(map(variance_of_mean, influences)))


def _frechet(a: Tensor, b: Tensor) -> tuple[float, tuple[Tensor, Tensor]]:
    """The distance, and each sample's influence on it, (N,) and (M,).

    The trace of the root is the sum of the singular values of the centred a b^T, which the influences need anyway.
    torchmetrics would add the eigenvalues of a D x D product, which take far longer if the samples are few.
    """
    gap = a.mean(0) - b.mean(0)
    a = a - a.mean(0)
    b = b - b.mean(0)
    basis_a, factor_a = torch.linalg.qr(a)
    basis_b, factor_b = torch.linalg.qr(b)
    left, singular, right = torch.linalg.svd(factor_a @ factor_b.T, full_matrices=False)
    ratio = math.sqrt((len(a) - 1) / (len(b) - 1))
    of_a = 2 * a @ gap + a.square().sum(1) - ratio * (basis_a @ left).square() @ singular
    of_b = -2 * b @ gap + b.square().sum(1) - (basis_b @ right.T).square() @ singular / ratio
    variances = a.square().sum() / (len(a) - 1) + b.square().sum() / (len(b) - 1)
    root = singular.sum() / math.sqrt((len(a) - 1) * (len(b) - 1))
    return float(gap @ gap + variances - 2 * root), (of_a, of_b)


def kernel_distance(generated: Tensor, real: Tensor) -> Estimate:
    """The unbiased squared MMD with the kernel (x.y / D + 1)^3, over all pairs of features (N, D) and (M, D)."""
    within_generated = _means_within(generated)
    within_real = _means_within(real)
    across_generated, across_real = _means_across(generated, real)
    value = float(within_generated.mean() + within_real.mean() - 2 * across_generated.mean())
    influences = (2 * (within_generated - across_generated), 2 * (within_real - across_real))
    noise = _noise_of_pairs(generated, real)
    variance = max(sum(map(variance_of_mean, influences)) - noise, noise)
    growth = (variance - noise) / max(value, math.sqrt(noise)) if noise else 0.0
    return skewed(_of_two_samples(value, influences, variance), growth)


def _kernel(a: Tensor, b: Tensor) -> Tensor:
    from torchmetrics.image.kid import poly_kernel

    return poly_kernel(a, b).double()


def _kernel_rows(a: Tensor, b: Tensor) -> Iterator[tuple[int, Tensor]]:
    """The kernel of a and b, some rows at a time, with the number of the first."""
    step = max(1, _MOST_PAIRS // len(b))
    for start in range(0, len(a), step):
        yield start, _kernel(a[start : start + step], b)


def _means_within(x: Tensor) -> Tensor:
    """(N,): each row's mean kernel with the others."""
    sums = [kernel.sum(1) - kernel.diagonal(start) for start, kernel in _kernel_rows(x, x)]
    return torch.cat(sums) / (len(x) - 1)


def _means_across(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """(N,) and (M,): each row's mean kernel with the other set."""
    of_a = []
    sums_of_b = b.new_zeros(len(b), dtype=torch.float64)
    for _, kernel in _kernel_rows(a, b):
        of_a.append(kernel.mean(1))
        sums_of_b += kernel.sum(0)
    return torch.cat(of_a), sums_of_b / len(a)


def _noise_of_pairs(a: Tensor, b: Tensor) -> float:
    """The variance that is left when the two distributions are the same."""

    def pair_variance(x: Tensor, y: Tensor) -> float:
        kernel = _kernel(x[: 2 * _ROWS_FOR_PAIR_VARIANCE : 2], y[1 : 2 * _ROWS_FOR_PAIR_VARIANCE : 2])
        centred = kernel - kernel.mean(0) - kernel.mean(1, keepdim=True) + kernel.mean()
        return float(centred.square().sum()) / max((kernel.shape[0] - 1) * (kernel.shape[1] - 1), 1)

    within = pair_noise(len(a), pair_variance(a, a)) + pair_noise(len(b), pair_variance(b, b))
    return within + 4 * pair_variance(a, b) / (len(a) * len(b))


def _of_two_samples(value: float, influences: tuple[Tensor, Tensor], variance: float) -> Estimate:
    of_generated, of_real = (resampled_means(influence - influence.mean()) for influence in influences)
    # Equal counts share their resamples. The two sets are unrelated, so one takes them in reverse.
    deviations = of_generated + of_real[::-1]
    return around(value, len(influences[0]), deviations, variance, min(map(len, influences)) - 1)
