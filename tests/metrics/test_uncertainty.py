import pytest
import torch
from scipy import stats

from diffprobe.metrics.uncertainty import jackknife, mean_of, proportion


def test_intervals_match_closed_forms():
    estimate = proportion(torch.arange(400) < 300)
    wilson = stats.binomtest(300, 400).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(wilson))
    assert estimate.replicates.std() == pytest.approx((0.75 * 0.25 / 400) ** 0.5, rel=0.15)
    x = torch.randn(4000)
    assert mean_of(x).high - mean_of(x).value == pytest.approx(1.96 * stats.sem(x), rel=0.15)
    assert jackknife(lambda rows: float(x[rows].mean()), 4000, 100).replicates.std() == pytest.approx(
        4000**-0.5, rel=0.2
    )
