"""The shape of a curve over noise levels, judged from paired replicates."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

SHAPES = ("unimodal", "rising", "falling", "flat", "inconclusive")


@dataclass(frozen=True)
class Curve:
    """`peak` is the highest point. The points from `first` to `last` include all that it does not clearly beat."""

    shape: str
    peak: int
    first: int
    last: int


def describe_curve(values: np.ndarray, replicates: np.ndarray, flat_within: float) -> Curve:
    """For values (L,) in order of sigma, with replicates (L, R).

    A point clearly beats another if their paired difference is significant at 5%, corrected for all pairs
    since the peak is picked after looking. A curve is flat only if no difference can exceed `flat_within`.
    """
    count, peak = len(values), int(np.argmax(values))
    if count < 2:
        return Curve("inconclusive", peak, peak, peak)
    gaps = values[:, None] - values[None]
    spread = (replicates[:, None] - replicates[None]).std(2, ddof=1)
    margin = NormalDist().inv_cdf(1 - 0.05 / (count * (count - 1))) * spread + 1e-6 * np.abs(values).max()
    beats = gaps > margin
    rivals = np.flatnonzero(~beats[peak])
    rises, falls = np.tril(beats), np.triu(beats)  # [i, j]: i is above an earlier, or a later, point j
    dips = (falls.any(0) & rises.any(0)).any()
    end = count - 1 if rises.any() else 0  # where a monotone curve would peak
    possible_hump = gaps[peak, end] > spread[peak, end] and (gaps + margin)[peak, end] > flat_within
    if (gaps + margin).max() <= flat_within:
        shape = "flat"
    elif dips or not beats.any():
        shape = "inconclusive"
    elif rises.any() and falls.any():
        shape = "unimodal"
    elif possible_hump:
        shape = "inconclusive"
    else:
        shape = "rising" if rises.any() else "falling"
    return Curve(shape, peak, int(rivals[0]), int(rivals[-1]))
