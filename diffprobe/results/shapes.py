"""The shape of a curve over noise levels, judged from paired replicates."""

from dataclasses import dataclass

import numpy as np

from diffprobe.metrics.uncertainty import student_quantile

SHAPES = ("unimodal", "rising", "falling", "flat", "inconclusive")


@dataclass(frozen=True)
class Curve:
    """`peak` is the highest point. The points from `first` to `last` include all that it does not clearly beat."""

    shape: str
    peak: int
    first: int
    last: int


class _Comparisons:
    """All pairs of points. In each (L, L) array, the entry [i, j] is about point i against point j.

    A point clearly `beats` another if their paired difference is significant at 5%, corrected for all pairs since
    the peak is picked after looking.
    """

    def __init__(self, values: np.ndarray, replicates: np.ndarray, resolution: float) -> None:
        ordered_pairs = len(values) * (len(values) - 1)
        self.gap = values[:, None] - values[None]
        self.standard_error = (replicates[:, None] - replicates[None]).std(2, ddof=1)
        rounding = 1e-6 * np.abs(values).max()
        # The standard errors are estimates themselves, from the replicates.
        margin = student_quantile(1 - 0.05 / ordered_pairs, replicates.shape[1] - 1) * self.standard_error + rounding
        self.largest_possible_gap = self.gap + np.maximum(margin, resolution)
        self.beats = self.gap > margin


def describe_curve(values: np.ndarray, replicates: np.ndarray, flat_within: float, resolution: float = 0.0) -> Curve:
    """For values (L,) in order of sigma, with replicates (L, R). It is flat if no gap can exceed `flat_within`.

    A gap of `resolution` can never be ruled out, even if the replicates all agree.
    """
    peak = int(np.argmax(values))
    if len(values) < 2:
        return Curve("inconclusive", peak, peak, peak)
    pairs = _Comparisons(values, replicates, resolution)
    rivals = np.flatnonzero(~pairs.beats[peak])
    return Curve(_shape(pairs, peak, flat_within), peak, int(rivals[0]), int(rivals[-1]))


def _shape(pairs: _Comparisons, peak: int, flat_within: float) -> str:
    if pairs.largest_possible_gap.max() <= flat_within:
        return "flat"
    is_below_a_later = np.tril(pairs.beats).any(0)
    is_below_an_earlier = np.triu(pairs.beats).any(0)
    rises = is_below_a_later.any()
    falls = is_below_an_earlier.any()
    dips = (is_below_a_later & is_below_an_earlier).any()
    if dips or not (rises or falls):
        return "inconclusive"
    if rises and falls:
        return "unimodal"
    end = -1 if rises else 0  # where a monotone curve would peak
    hump_is_likely = pairs.gap[peak, end] > pairs.standard_error[peak, end]
    hump_could_matter = pairs.largest_possible_gap[peak, end] > flat_within
    if hump_is_likely and hump_could_matter:
        return "inconclusive"
    return "rising" if rises else "falling"
