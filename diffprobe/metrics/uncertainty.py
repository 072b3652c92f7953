"""Estimates with bootstrap replicates. Equal sample counts share their resamples, so differences are paired."""

import math
from collections.abc import Callable
from dataclasses import dataclass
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


@lru_cache(maxsize=4)
def _resamples(count: int) -> Tensor:
    """How often each replicate holds each sample: (REPLICATES, count)."""
    generator = stream("bootstrap", count)
    draws = (torch.randint(count, (count,), generator=generator) for _ in range(REPLICATES))
    return torch.stack([draw.bincount(minlength=count).to(torch.uint8) for draw in draws])


def _resampled_means(values: Tensor) -> np.ndarray:
    values = values.detach().double().cpu()
    return torch.cat([part.double() @ values for part in _resamples(len(values)).split(20)]).numpy() / len(values)


def _normal(value: float, count: int, replicates: np.ndarray) -> Estimate:
    margin = Z95 * float(replicates.std(ddof=1))
    return Estimate(value, value - margin, value + margin, count, replicates)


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
    return Estimate(share, max(min(low, share), 0), min(max(high, share), 1), count, _resampled_means(hits))


def mean_of(values: Tensor) -> Estimate:
    """The mean of one value for each sample, (N,), with a bootstrap interval."""
    if values.ndim != 1:
        raise InputError(f"mean_of takes one value for each sample, (N,), not {tuple(values.shape)}")
    return _normal(float(values.double().mean()), len(values), _resampled_means(values))


def ratio_of_means(above: Tensor, below: Tensor) -> Estimate:
    value = float(above.double().mean() / below.double().mean())
    with np.errstate(divide="ignore", invalid="ignore"):
        return _normal(value, len(above), _resampled_means(above) / _resampled_means(below))


def jackknife(statistic: Callable[[Tensor], float], count: int, groups: int = 8) -> Estimate:
    """For a statistic that is no mean. It is given row numbers: first all `count`, then without one group at a time."""
    rows = torch.arange(count)
    groups = min(groups, count)
    value = float(statistic(rows))
    without = np.array([float(statistic(rows[rows % groups != group])) for group in range(groups)])
    weights = torch.randn(REPLICATES, groups, generator=stream("jackknife")).numpy()
    return _normal(value, count, value + weights @ (without - without.mean()) * math.sqrt(1 - 1 / groups))
