"""Estimates with bootstrap replicates. Equal sample counts share their resamples, so differences are paired."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from diffprobe.errors import InputError
from diffprobe.randomness import stream

REPLICATES = 200
Z95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A value from `count` samples, its 95% interval, and its replicates (REPLICATES,)."""

    value: float
    low: float
    high: float
    count: int | None
    replicates: np.ndarray

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """The estimate of a monotone function of the value. A skewed statistic gets its interval this way."""
        value, *ends = function(np.array([self.value, self.low, self.high])).tolist()
        return Estimate(value, min(ends), max(ends), self.count, function(self.replicates))


@lru_cache(maxsize=4)
def _resamples(count: int) -> Tensor:
    """How often each replicate holds each sample: (REPLICATES, count)."""
    generator = stream("bootstrap", count)
    draws = (torch.randint(count, (count,), generator=generator) for _ in range(REPLICATES))
    return torch.stack([draw.bincount(minlength=count).to(torch.uint8) for draw in draws])


def resampled_means(values: Tensor) -> np.ndarray:
    """(N,) -> (REPLICATES,)."""
    values = values.detach().double().cpu()
    return torch.cat([part.double() @ values for part in _resamples(len(values)).split(20)]).numpy() / len(values)


def student_quantile(probability: float, degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(degrees, 1), probability))


def around(value: float, count: int, deviations: np.ndarray, variance: float, degrees: float) -> Estimate:
    """Student's interval, for a `variance` that was estimated with some `degrees` of freedom.

    The `deviations` (REPLICATES,) carry the pairing. They are scaled so that 1.96 of their standard deviations
    are the interval's margin, which is how curves and verdicts read them.
    """
    margin = student_quantile(0.975, degrees) * math.sqrt(max(variance, 0))
    spread = deviations.std(ddof=1)
    scale = margin / Z95 / spread if spread > 0 else 0.0
    return Estimate(value, value - margin, value + margin, count, value + scale * deviations)


def variance_of_mean(values: Tensor) -> float:
    return float(values.double().var()) / len(values) if len(values) > 1 else math.nan


def from_influence(value: float, influence: Tensor, variance: float | None = None) -> Estimate:
    """For a statistic whose error is, to first order, the mean of each sample's `influence` (N,)."""
    if variance is None:
        variance = variance_of_mean(influence)
    deviations = resampled_means(influence - influence.mean())
    return around(value, len(influence), deviations, variance, len(influence) - 1)


def exact(value: float) -> Estimate:
    """A value with no sampling error."""
    return Estimate(value, value, value, None, np.full(REPLICATES, value))


def proportion(hits: Tensor) -> Estimate:
    """The share of true entries in (N,), with Wilson's interval.

    scipy.stats has it too, but importing that would add a sixth to the time of a small sweep.
    """
    count = len(hits)
    share = int(hits.sum()) / count
    pull = Z95**2 / count
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low = (share + pull / 2 - margin) / (1 + pull)
    high = (share + pull / 2 + margin) / (1 + pull)
    # At a share of 0 or 1, rounding could leave the share just outside.
    return Estimate(share, max(min(low, share), 0), min(max(high, share), 1), count, resampled_means(hits))


def mean_of(values: Tensor) -> Estimate:
    """The mean of one value for each sample, (N,), with Student's interval."""
    if values.ndim != 1:
        raise InputError(f"mean_of takes one value for each sample, (N,), not {tuple(values.shape)}")
    return from_influence(float(values.double().mean()), values.double())


def ratio_of_means(above: Tensor, below: Tensor) -> Estimate:
    """For two values (N,) that are never negative. The interval is symmetric in the logarithm."""
    above = above.double()
    below = below.double()
    ratio = float(above.mean() / below.mean())
    if not 0 < ratio < math.inf:
        return Estimate(ratio, ratio, ratio, len(above), np.full(REPLICATES, ratio))
    return from_influence(math.log(ratio), above / above.mean() - below / below.mean()).mapped(np.exp)


def jackknife(statistic: Callable[[Tensor], float], count: int, groups: int = 40) -> Estimate:
    """For a statistic that is no mean. It is given row numbers: first all `count`, then without one group at a time."""
    rows = torch.arange(count)
    groups = min(groups, count)
    value = float(statistic(rows))
    # Data are often stored class by class, or with the classes in turn, so the groups are drawn at random.
    group_of = torch.randperm(count, generator=stream("jackknife", count)) % groups
    without = np.array([float(statistic(rows[group_of != group])) for group in range(groups)])
    changes = without - without.mean()
    weights = torch.randn(REPLICATES, groups, generator=stream("jackknife")).numpy()
    return around(value, count, weights @ changes, (1 - 1 / groups) * float(changes @ changes), groups - 1)


def rows_for_pair_variance(count: int) -> slice:
    """A few evenly spaced rows. Their pairs are enough to estimate the variance over all pairs."""
    return slice(None, None, math.ceil(count / 400))


def pair_noise(count: int, pair_variance: float) -> float:
    """The second term of Hoeffding's decomposition, for a mean over all pairs of `count` samples.

    It is that mean's whole variance if the truth is zero. The samples' influences count it twice, which matters once
    the width nears the sample count.
    """
    return 2 * pair_variance / (count * (count - 1))


def skewed(estimate: Estimate, growth: float) -> Estimate:
    """For a squared quantity, whose variance rises by `growth` for each unit of the truth. Like Wilson's, the interval
    holds each truth that could have given the value. That matters near zero."""
    shift = Z95**2 * growth / 2
    margin = math.hypot((estimate.high - estimate.low) / 2, shift)
    return replace(estimate, low=estimate.value + shift - margin, high=estimate.value + shift + margin)
