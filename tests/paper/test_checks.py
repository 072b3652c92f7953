import numpy as np
import pandas as pd
import pytest
import torch

from diffprobe.metrics import ProbeAccuracy, Score
from diffprobe.metrics.uncertainty import exact, proportion
from diffprobe.paper.checks import exceeds, follows, has_shape, no_worse, tracks
from diffprobe.results.seeds import over_seeds
from diffprobe.results.table import as_table, metric_columns, score_columns

YES, NO, UNSURE = "reproduced", "not reproduced", "inconclusive"


def curve(accuracies, count=3000, seed=0):
    estimates = [proportion(torch.randperm(count) < share * count) if count else exact(share) for share in accuracies]
    labels = metric_columns(ProbeAccuracy()) | {"seed": seed}
    return as_table(labels | {"sigma": 1.0 + i} | score_columns(Score(e, e)) for i, e in enumerate(estimates))


def test_counts_stay_whole_over_seeds_beside_a_row_that_has_none():
    table = as_table([curve([0.5]).iloc[0].to_dict() | {"subset_size": size} for size in (64, None)])
    assert f"{over_seeds(table)['subset_size'].iloc[0]}" == "64"


def test_each_check_can_give_each_verdict():
    hill, slope = [0.5, 0.7, 0.5, 0.4, 0.3], [0.7, 0.6, 0.5, 0.4, 0.3]
    assert [has_shape(rows).verdict for rows in (curve(hill), curve(slope), curve(hill, 8))] == [YES, NO, UNSURE]
    others = curve(hill), curve(hill[::-1]), curve(hill, 8)
    assert [follows(rows, curve(hill)).verdict for rows in others] == [YES, NO, UNSURE]
    for check in (exceeds, no_worse):
        found = [check(curve([share], 400), curve([0.5], 400)).verdict for share in (0.7, 0.3, 0.5)]
        assert found == [YES, NO, UNSURE]
    assert [tracks(curve([x], 0), curve([0.4], 100)).verdict for x in (0.4, 0.95, 0.6)] == [YES, NO, UNSURE]


def test_seeds_widen_the_interval_as_students_t():
    mean = over_seeds(pd.concat([curve([value], 0, seed) for seed, value in enumerate((0.5, 0.6, 0.7))])).iloc[0]
    assert mean["value"] == pytest.approx(0.6)
    assert mean["ci_high"] - 0.6 == pytest.approx(4.303 * 0.1 / np.sqrt(3), rel=0.15)
