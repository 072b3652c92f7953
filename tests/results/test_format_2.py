"""A folder that release 0.2.0 wrote. tests/fixtures/format_2/README.md says how."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import ROOT, results

from diffprobe.results.store import Results
from diffprobe.results.text import as_text

FIXTURE = ROOT / "tests/fixtures/format_2/sweep"
SWEEP = ["sweep", "run", "--sigmas=[0.06,0.3]", "--metrics=[probe_accuracy,csnr,cka]", "--test_size=50", "--out=sweep"]


def test_every_value_and_replicate_opens_and_says_how_it_was_chosen():
    old, table = pd.read_csv(FIXTURE / "results.csv"), Results.read(FIXTURE).table()
    pd.testing.assert_frame_equal(table[old.columns].astype(old.dtypes), old)
    with np.load(FIXTURE / "bootstrap.npz") as stored:
        assert sorted(map(bytes, table["replicates"])) == sorted(map(bytes, stored["replicates"]))
    assert "on training samples" in as_text(table)


def test_it_continues_with_its_accuracies_unchanged_and_chosen_anew(cli):
    shutil.copytree(ROOT / "tests/fixtures/format_1/run", "run")
    shutil.copytree(FIXTURE, "sweep")
    cli(*SWEEP)
    old, new = (results(folder).query("metric == 'probe_accuracy'") for folder in (FIXTURE, "sweep"))
    assert new["value"].tolist() == old["value"].tolist() and set(new["chosen_on"]) == {"test part"}
    assert len(results("sweep")) == 6
    assert Path("sweep/results.before-0.3.csv").read_bytes() == (FIXTURE / "results.csv").read_bytes()
