"""Folders that release 0.1.0 wrote. tests/fixtures/format_1/README.md says how."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ROOT,
    results,
)

import diffprobe
from diffprobe.results.store import Results

SWEEP = [
    *("sweep", "run", "--shots=5", "--label_noise=0.2", "--test_size=50", "--icr_size=40", "--samples=4"),
    *("--ensemble_width=2", "--baselines=[pixels,untrained]"),
    "--metrics=[probe_accuracy,ensemble_accuracy,csnr,swd,icr,generalization_score]",
]
DEFAULT_FOLDER = "runs/sweeps/diffusion-digits-f834263f"
FIXTURES = ROOT / "tests/fixtures/format_1"


@pytest.fixture(autouse=True)
def old_folders(isolated):
    shutil.copytree(FIXTURES / "run", "run")
    shutil.copytree(FIXTURES / "sweep", DEFAULT_FOLDER)
    shutil.copytree(FIXTURES / "ensemble", "figures/ensemble")


def unrevised(table):
    """Without what the last step's new evaluation changes. These samples are noise, which no longer generalizes."""
    kept = table[table["metric"] != "generalization_score"]
    return kept.drop(columns="validation").reset_index(drop=True)


def assert_holds_the_old_rows(folder, fixture):
    old = unrevised(results(FIXTURES / fixture))
    found = results(folder)[old.columns].merge(old[["model", "step", "metric", "sigma"]])
    pd.testing.assert_frame_equal(found, old)


@pytest.mark.parametrize("name", ["run", "sweep", "ensemble"])
def test_every_value_and_replicate_opens(name):
    old, table = pd.read_csv(FIXTURES / name / "results.csv"), Results.read(FIXTURES / name).table()
    columns = old.columns.drop("dataset")
    pd.testing.assert_frame_equal(table[columns].astype(old[columns].dtypes), old[columns])
    with np.load(FIXTURES / name / "bootstrap.npz") as stored:
        assert sorted(row.tobytes() for row in table["replicates"]) == sorted(
            row.tobytes() for row in stored["replicates"]
        )


def test_rows_gain_the_settings_that_made_them():
    table = diffprobe.read_results(DEFAULT_FOLDER).set_index("metric")
    settings = table.drop("generalization_score")[["probe_size", "test_size", "shots", "label_noise", "precision"]]
    assert settings.drop_duplicates().to_numpy().tolist() == [[50, 50, 5, 0.2, "32"]]
    assert set(table.loc["ensemble_accuracy", "ensemble_width"]) == {2} and set(table.loc["icr", "better"]) == {"lower"}
    assert set(table.loc["swd", "readout"]) == {"mean"} and table.loc["csnr", "readout"].isna().all()


def test_label_noise_moves_out_of_the_data_sets_name(cli):
    old, table = pd.read_csv("figures/ensemble/results.csv"), diffprobe.read_results("figures")
    assert set(table["dataset"]) == {"digits"}
    assert [f"{noise:.0%} wrong labels" for noise in table["label_noise"]] == old["dataset"].tolist()
    cli("figure", "ensemble", "--plot_only", "--out=figures")
    assert Path("figures/ensemble/verdicts.csv").read_bytes() == (FIXTURES / "ensemble/verdicts.csv").read_bytes()


def test_a_setting_that_the_manifest_does_not_settle_stays_empty():
    manifest = json.loads(Path("run/manifest.json").read_bytes())
    manifest["callbacks"]["LinearProbe"]["sigmas"] = [0.6]  # as a second probe would have left it
    Path("run/manifest.json").write_text(json.dumps(manifest))
    rows = diffprobe.read_results("run").query("model == 'diffusion' and metric == 'probe_accuracy'")
    assert rows["probe_size"].isna().tolist() == (rows["sigma"] == 0.06).tolist()


def test_the_report_opens_them_and_changes_nothing(cli):
    cli("report", ".", "--out=report.html")
    assert Path("report.html").read_text("utf-8").count("<img") == 1 + 4 + 1  # both, the run, the sweep
    assert Path("run/results.csv").read_bytes() == (FIXTURES / "run/results.csv").read_bytes()


def test_the_run_continues_as_release_0_1_0_did(cli):
    assert "nothing was trained" in cli("fit", "--config=run/config.yaml")
    assert "lr was 0.001, is now 0.1)" in cli("fit", "--config=run/config.yaml", "--model.lr=0.1", fails=True)
    cli("fit", "--config=run/config.yaml", "--trainer.max_epochs=3")
    assert_holds_the_old_rows("run", "run")
    expected = unrevised(results(FIXTURES / "continued")).drop(columns=["ci_low", "ci_high"])
    pd.testing.assert_frame_equal(unrevised(results("run"))[expected.columns], expected, rtol=1e-4)
    assert json.loads(Path("run/manifest.json").read_bytes())["format_version"] == 3
    settings = results("run").query("metric == 'csnr'").loc[:, "readout":]
    assert len(settings.drop_duplicates()) == 1  # old and new steps form one series
    chosen_on = results("run").query("model == 'diffusion' and metric == 'probe_accuracy'").groupby("step")["chosen_on"]
    assert chosen_on.first().tolist() == ["training", "test part", "test part"]


def test_the_sweep_is_found_measures_revised_metrics_again_and_grows(cli, passes):
    assert DEFAULT_FOLDER in Path(cli(*SWEEP, "--sigmas=[0.06,0.3]")).as_posix()
    assert Path(DEFAULT_FOLDER, "results.before-0.3.csv").read_bytes() == (FIXTURES / "sweep/results.csv").read_bytes()
    old, new = results(FIXTURES / "sweep"), results(DEFAULT_FOLDER)
    kept = old["metric"].isin(["probe_accuracy", "ensemble_accuracy", "csnr"])
    assert len(new) == len(old) and new["value"][kept].tolist() == pytest.approx(old["value"][kept].tolist())
    cli(*SWEEP, "--sigmas=[0.06,0.3]", "--out=anew")
    columns = new.columns.drop(["ci_low", "ci_high"])  # CSNR keeps its stored interval
    pd.testing.assert_frame_equal(results("anew")[columns], new[columns], rtol=1e-3)
    cli(*SWEEP, "--sigmas=1", "--metrics=probe_accuracy", "--readouts=[mean,max]")
    assert len(results(DEFAULT_FOLDER)) == len(old) + 3


def test_rows_of_two_revisions_form_two_series(cli):
    cli(*SWEEP, "--sigmas=[1,2]", "--metrics=icr", "--baselines=[]")
    summary = pd.read_csv(Path(DEFAULT_FOLDER, "summary.csv")).query("metric == 'icr' and model == 'diffusion'")
    assert (summary["sigma"] >= 1).tolist() == (summary["revision"] == 2).tolist() == [False, True]


def test_a_kill_between_the_two_files_loses_no_replicates():
    before = Results.read(Path("run"))
    before.save(Path("run"))
    shutil.copy(FIXTURES / "run/results.csv", "run")
    assert np.array_equal(*(np.stack(each.table()["replicates"]) for each in (before, Results.read(Path("run")))))
