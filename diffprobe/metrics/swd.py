"""The sliced Wasserstein distance between two distributions, estimated from paired samples of them.

Along a direction, the squared 2-Wasserstein distance is the sum of three parts: location, size and shape. Between two
finite samples each is too large by its own noise, so each is estimated without it.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.base import Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.reference_level import AgainstReference
from diffprobe.metrics.uncertainty import (
    Estimate,
    around,
    pair_noise,
    resampled_means,
    rows_for_pair_variance,
    skewed,
    variance_of_mean,
)
from diffprobe.randomness import stream
from diffprobe.workarounds.products import inner_products

_VALUES_AT_ONCE = 2**18
_SPARE_BITS = 2**29 - 1  # those of a float64 that are zero when it holds a float32


def unit_directions(dimension: int, count: int = 512, seed: int = 0) -> Tensor:
    return F.normalize(torch.randn(count, dimension, generator=stream(seed, "directions")))


def sliced_wasserstein(a: Tensor, b: Tensor, directions: Tensor) -> Estimate:
    """The mean over all unit directions of the squared 2-Wasserstein distance, for a and b (N, D).

    The location has a closed form. Size and shape are averaged over `directions` (P, D), and the interval covers
    that choice too.
    """
    count = len(a)
    location, location_influence, location_noise = _location(a - b)
    gap_of_means = float((a - b).mean(0).square().mean())
    a = a - a.mean(0)
    b = b - b.mean(0)
    by_direction = []
    influence = torch.zeros_like(location_influence)
    squared_influence = 0.0
    for some in directions.to(a).split(max(1, _VALUES_AT_ONCE // count)):
        along_a = inner_products(some, a)
        along_b = inner_products(some, b)
        by_direction.append(_size_and_shape(along_a, along_b).double())
        potentials = _potentials(along_a, along_b)
        influence += potentials.sum(0) / len(directions)
        squared_influence += float(potentials.square().mean()) * len(some) / len(directions)
    distances = torch.cat(by_direction)

    # The noise of each direction's own estimate shows both among the samples and among the directions.
    counted_twice = (squared_influence - float(influence.square().mean())) / (count * len(directions))
    of_directions = variance_of_mean(distances)
    influence += location_influence
    variance = max(variance_of_mean(influence) - location_noise - counted_twice, location_noise) + of_directions
    deviations = resampled_means(influence - influence.mean()) + resampled_means(distances - distances.mean())
    estimate = around(location + float(distances.mean()), count, deviations, variance, count - 1)
    with_noise = gap_of_means + max(float(distances.mean()), 0)
    return skewed(estimate, variance_of_mean(influence) / with_noise if with_noise else 0.0)


def _location(gaps: Tensor) -> tuple[float, Tensor, float]:
    """|E gap|^2 / D from the pairs of different rows of `gaps` (N, D), each row's influence, and the pairs' noise."""
    count, width = gaps.shape
    gaps = gaps.double() / math.sqrt(width)
    row_means = (gaps @ gaps.sum(0) - gaps.square().sum(1)) / (count - 1)
    some = (gaps - gaps.mean(0))[rows_for_pair_variance(count)]
    pair_variance = float((some @ some.T).fill_diagonal_(0).square().sum()) / (len(some) * (len(some) - 1))
    return float(row_means.mean()), 2 * row_means, pair_noise(count, pair_variance)


def _size_and_shape(a: Tensor, b: Tensor) -> Tensor:
    """(P,), for centred projections (P, N). The shapes' gap in one half of the samples is checked by the other."""
    count = a.shape[1]
    size_a = _variance_of_centred(a).sqrt()
    size_b = _variance_of_centred(b).sqrt()
    noise = _variance_of_centred(_standardised(a).square() - _standardised(b).square()) / (4 * count)
    halves = torch.randperm(count, generator=stream("halves"))[: count - count % 2].view(2, -1).to(a.device)
    first, second = (_quantiles(a, half) - _quantiles(b, half) for half in halves)
    shape = (first * second).mean(1)
    return (size_a - size_b).square() + size_a * size_b * (shape - noise)


def _variance_of_centred(x: Tensor) -> Tensor:
    """Of each row. On a CPU, `var` takes ten times as long."""
    return x.square().sum(1) / (x.shape[1] - 1)


def _quantiles(x: Tensor, samples: Tensor) -> Tensor:
    """Some columns of x (P, N), standardised and sorted along each row."""
    return _standardised(_sorted(x.index_select(1, samples)))


def _potentials(a: Tensor, b: Tensor) -> Tensor:
    """(P, N): each sample's influence on the distance along each direction, from Kantorovich's potentials."""
    order_a = _order(a)
    order_b = _order(b)
    sorted_a = a.gather(1, order_a)
    gap = sorted_a - b.gather(1, order_b)
    of_a = F.pad(((gap[:, 1:] + gap[:, :-1]) * sorted_a.diff()).cumsum(1), (1, 0))
    of_b = gap.square() - of_a
    both = torch.empty_like(a).scatter_(1, order_a, of_a).scatter_add_(1, order_b, of_b)
    return both.sub_(both.mean(1, keepdim=True))


def _standardised(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[1:], eps=1e-30)


def _sorted(x: Tensor) -> Tensor:
    """numpy's sort is the faster on a CPU."""
    return torch.from_numpy(np.sort(x.numpy())) if x.is_cpu else x.sort().values


def _order(x: Tensor) -> Tensor:
    """Each row's argsort, to float32's precision. On a CPU, sorting values that carry their index is faster."""
    if not x.is_cpu:
        return x.argsort()
    values = x.float().double() + 2.0**-1000  # a zero with an index would be denormal, and might be flushed
    with_index = values.view(torch.int64) | torch.arange(x.shape[1])
    return _sorted(with_index.view(torch.float64)).view(torch.int64) & _SPARE_BITS


class SWD(AgainstReference):
    """The sliced Wasserstein distance to the test features at another level.

    Args:
        reference_sigma: That level. By default the valid one nearest 0.06.
    """

    name = "swd"
    label = "SWD to the reference level"
    lower_is_better = True

    def score(self, context: MetricContext, test: Tensor, reference: Tensor) -> Score:
        return Score(sliced_wasserstein(test, reference, unit_directions(test.shape[1], seed=context.seed)))
