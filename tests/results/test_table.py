from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from diffprobe.metrics import CellMetric, ProbeAccuracy, Score
from diffprobe.metrics.uncertainty import exact
from diffprobe.results.store import Results
from diffprobe.results.table import metric_columns, row_key, score_columns

CELLS = st.one_of(
    st.none(),
    st.integers(-(10**9), 10**9),
    st.floats(-1e9, 1e9),
    st.sampled_from(["001", "1.0", "1e3", "NA", "nan", 'a,"b"', "é"]),
)


@given(st.lists(st.dictionaries(st.sampled_from(["width", "kind", "rate"]), CELLS), min_size=1, max_size=4))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_row_keeps_its_identity_through_the_files(options):
    common = {"model": "m", "dataset": "d", "sigma": 0.1} | metric_columns(ProbeAccuracy())
    rows = [common | each | score_columns(Score(exact(float(index)))) for index, each in enumerate(options)]
    Results(rows).save(Path("out"))
    stored = Results.read(Path("out"))
    assert sorted(map(row_key, stored.table().to_dict("records"))) == sorted({row_key(row) for row in rows})
    assert all((row.replicates == row.value).all() for row in stored.table().itertuples())


def test_every_column_but_the_findings_is_part_of_the_identity():
    row = {"model": "m", "metric": "probe_accuracy", "value": 0.5}
    assert row_key(row) == row_key(row | {"value": 0.7, "n": 5, "shots": None, "new": np.nan})
    changes = [{}, {"shots": 5}, {"label_noise": 0.2}, {"readout": "max"}, {"precision": "32"}, {"anything": "new"}]
    assert len({row_key(row | change) for change in changes}) == len(changes)


def test_an_option_cannot_overwrite_a_column():
    @dataclass
    class Mine(CellMetric):
        layer: int = 3
        name = "mine"
        score = None

    assert metric_columns(Mine())["mine_layer"] == 3 and "layer" not in metric_columns(Mine())
