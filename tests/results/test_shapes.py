import numpy as np
import pytest
import torch

from diffprobe.metrics.uncertainty import proportion
from diffprobe.results.shapes import describe_curve


def shape_of(accuracies, count):
    estimates = [proportion(torch.rand(count) < share) for share in accuracies]
    return describe_curve(np.array([e.value for e in estimates]), np.stack([e.replicates for e in estimates]), 0.02)


@pytest.mark.parametrize(
    ("accuracies", "count", "shape"),
    [
        ([0.5, 0.7, 0.8, 0.6], 2000, "unimodal"),
        ([0.5, 0.6, 0.7, 0.8], 2000, "rising"),
        ([0.7, 0.7, 0.6, 0.4], 40000, "falling"),
        ([0.7, 0.7, 0.7], 40000, "flat"),
        ([0.7, 0.72, 0.7], 100, "inconclusive"),
        ([0.5, 0.8, 0.5, 0.8, 0.5], 2000, "inconclusive"),
    ],
)
def test_curve_shapes(accuracies, count, shape):
    assert shape_of(accuracies, count).shape == shape


def test_a_hump_that_is_not_significant_is_not_called_falling():
    values = np.array([0.70, 0.73, 0.5])
    replicates = values[:, None] + 0.012 * np.random.default_rng(0).standard_normal((3, 200))
    assert describe_curve(values, replicates, 0.02).shape == "inconclusive"


def test_a_few_samples_that_all_agree_do_not_make_a_curve_flat():
    hits = proportion(torch.arange(23) < 20)
    values, replicates = np.full(3, hits.value), np.stack([hits.replicates] * 3)
    assert [describe_curve(values, replicates, 0.02, 3 / n).shape for n in (23, 2300)] == ["inconclusive", "flat"]


def test_noise_is_rarely_given_a_shape():
    assert sum(shape_of([0.6] * 8, 300).shape != "inconclusive" for _ in range(100)) <= 10
