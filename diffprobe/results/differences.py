"""Means over seeds, and the difference of two. Both the seeds and the test samples count as chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diffprobe.metrics.uncertainty import student_quantile

_SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Seeds:
    """One number of several runs: their `values` (S,), and their `replicates` (S, R) over the test samples."""

    values: np.ndarray
    replicates: np.ndarray


@dataclass(frozen=True)
class Uncertain:
    """A value whose error has independent parts, with their estimated `variances` and `degrees` of freedom."""

    value: float
    variances: list[float]
    degrees: list[int]

    @property
    def error(self) -> float:
        return math.sqrt(sum(self.variances))

    def margin(self, level: float = 0.05) -> float:
        """Cochran and Cox's: the parts' own quantiles of Student's t, weighted by their variances.

        With three seeds, Welch's test finds a false difference up to 8% of the time if one variant varies more.
        """
        if self.error == 0:
            return 0.0
        quantiles = [student_quantile(1 - level / 2, degrees) for degrees in self.degrees]
        return float(np.average(quantiles, weights=self.variances)) * self.error

    def interval(self) -> tuple[float, float]:
        return self.value - self.margin(), self.value + self.margin()

    def p_value(self) -> float:
        """The level at which the interval just reaches zero."""
        from scipy.optimize import brentq

        if abs(self.value) <= self.margin(1):
            return 1.0
        if abs(self.value) >= self.margin(_SMALLEST_P):
            return _SMALLEST_P
        return math.exp(brentq(lambda log: self.margin(math.exp(log)) - abs(self.value), math.log(_SMALLEST_P), 0))


def mean_over_seeds(runs: Seeds) -> Uncertain:
    return _with_errors(runs.values.mean(), runs.replicates.mean(0), [runs])


def difference(runs: Seeds, reference: Seeds) -> Uncertain:
    """The two share their test samples, and their seeds are taken to be unrelated."""
    paired = runs.replicates.mean(0) - reference.replicates.mean(0)
    return _with_errors(runs.values.mean() - reference.values.mean(), paired, [runs, reference])


def _with_errors(value: float, replicates: np.ndarray, groups: Sequence[Seeds]) -> Uncertain:
    """One run shows no spread over seeds, so it adds none."""
    repeated = [group.values for group in groups if len(group.values) > 1]
    variances = [float(replicates.var(ddof=1)), *(float(values.var(ddof=1)) / len(values) for values in repeated)]
    return Uncertain(float(value), variances, [len(replicates) - 1, *(len(values) - 1 for values in repeated)])


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that any false finding among them all has a chance of 5% at most."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted.tolist()
