"""A quick, seeded version of `make calibration`. Its limits allow for the fewer trials."""

import runpy

import pytest
from helpers import ROOT

SIMULATIONS = runpy.run_path(str(ROOT / "benchmarks/calibration.py"))
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("case", SIMULATIONS["CASES"], ids=lambda case: case.__name__)]


def test_intervals_cover_the_truth(case):
    assert 0.925 <= SIMULATIONS["coverage"](case, width=8, trials=1000) <= 0.975


def test_intervals_cover_the_truth_in_a_wide_layer(case):
    assert SIMULATIONS["coverage"](case, width=512, trials=60) >= 0.85


def test_level_curves_are_rarely_given_a_shape(case):
    assert SIMULATIONS["false_shapes"](case, width=8, trials=100) <= 0.05
