import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffprobe.metrics.swd import _order, sliced_wasserstein, unit_directions


@pytest.mark.slow
def test_it_agrees_with_pot_on_many_samples_of_different_shapes():
    a, directions = torch.randn(20000, 3), unit_directions(3, 1000)
    b = torch.rand(20000, 3).round() * torch.tensor([4, 1, 0.2]) - 0.3
    expected = ot.sliced_wasserstein_distance(a.numpy(), b.numpy(), projections=directions.T.numpy()) ** 2
    estimate = sliced_wasserstein(a, b, directions)
    assert estimate.value == pytest.approx(expected, rel=0.03) and estimate.low < expected < estimate.high


def test_two_samples_of_one_distribution_are_not_apart():
    pairs = [(torch.randn(100, 32), torch.randn(100, 32)) for _ in range(40)]
    values = [sliced_wasserstein(a, b, unit_directions(32)).value for a, b in pairs]
    assert abs(np.mean(values)) < 0.003  # the samples themselves are 0.05 apart


def test_equal_and_constant_features_give_exactly_0():
    a = torch.randn(50, 8)
    for features in (a, 0 * a):
        estimate = sliced_wasserstein(features, features, unit_directions(8))
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0, 0, 0), abs=1e-9)


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=300))
def test_the_order_is_a_permutation_that_sorts(values):
    rows = torch.tensor([values + values, values + values[::-1]])  # each value is tied with another
    order = _order(rows)
    assert torch.equal(rows.gather(1, order), rows.sort().values)
    assert order.sort().values.tolist() == [list(range(2 * len(values)))] * 2


def test_zeros_keep_their_places_where_denormal_numbers_are_flushed():
    torch.set_flush_denormal(True)
    try:
        order = _order(torch.tensor([[0.0, -0.0, 1.0] * 10]))
    finally:
        torch.set_flush_denormal(False)
    assert order.sort().values.tolist() == [list(range(30))]
