import runpy

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from diffprobe.results.differences import Seeds, difference, holm

SIMULATIONS = runpy.run_path(str(ROOT / "benchmarks/false_differences.py"))


def exact(values):
    return Seeds(np.array(values), np.tile(np.array(values)[:, None], 200))


def test_against_a_value_without_error_it_is_students_test():
    values = [0.71, 0.74, 0.72]
    expected = stats.ttest_1samp(values, 0.69)
    found = difference(exact(values), exact([0.69]))
    assert found.p_value() == pytest.approx(expected.pvalue)
    assert found.interval() == pytest.approx(np.array(expected.confidence_interval()) - 0.69)


def test_it_has_welchs_statistic_and_is_never_bolder():
    a, b = [0.71, 0.74, 0.72], [0.66, 0.69, 0.73, 0.64]
    welch = stats.ttest_ind(a, b, equal_var=False)
    found = difference(exact(a), exact(b))
    assert found.value / found.error == pytest.approx(welch.statistic) and found.p_value() > welch.pvalue
    assert difference(exact(a), exact(a)).p_value() == 1


def test_the_test_samples_are_paired_and_count_even_if_all_seeds_agree():
    shared, own = np.random.default_rng(0).standard_normal((2, 200))
    reference = Seeds(np.full(3, 0.5), np.tile(0.5 + 0.1 * shared, (3, 1)))
    gap = difference(Seeds(np.full(3, 0.51), reference.replicates + 0.01 + 0.02 * own), reference)
    assert gap.error == pytest.approx(0.02 * own.std(ddof=1)) and gap.p_value() > 0.5


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holms_values_lie_between_the_raw_ones_and_bonferronis(p_values):
    adjusted = holm(p_values)
    assert all(p <= own <= min(1, len(p_values) * p) for p, own in zip(p_values, adjusted, strict=True))
    assert min(adjusted) == min(1, len(p_values) * min(p_values))


def test_a_true_difference_is_found_and_a_false_one_rarely():
    found = SIMULATIONS["share_found"]
    assert found(seed_spread=0.02, trials=300) <= 0.06 and found(seed_spread=0.005, gap=0.1, trials=30) > 0.9
