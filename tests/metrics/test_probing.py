"""Choosing: neither the denoiser nor the probe has seen the samples that choose."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import fit, memorizer, results, small_denoiser, toy_arrays, write_config

import diffprobe
from diffprobe.datasets import DataSpec, read_arrays
from diffprobe.datasets.choosing import find_choosers
from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.metrics import ProbeMetric

ACCURACIES = ["probe_accuracy", "knn_accuracy", "ensemble_accuracy"]
ARRAYS = toy_arrays(300, 300)


def summary(*arguments, **options):
    return pd.DataFrame(diffprobe.sweep(*arguments, **{"sigmas": 0.1, "layers": "all"} | options).attrs["summary"])


def trained_on_a_subset(size):
    data = DataSpec("npz", subset_size=size).arrange(read_arrays(ARRAYS))
    model = memorizer(ARRAYS, data.seen.index.numpy())
    model.provenance = replace(model.provenance, training_data=data.seen.fingerprint)
    return model, data


@pytest.mark.parametrize("options", [{}, {"shots": 1}, {"label_noise": 0.2}], ids=str)
def test_a_layer_that_has_only_memorized_is_not_chosen(options):
    chosen = summary(memorizer(ARRAYS), ARRAYS, metrics=ACCURACIES, **options)
    assert set(chosen["layer"]) == {"look"} and set(chosen["chosen_on"]) == {"test part"}


def test_the_samples_that_chose_are_left_out_of_the_reported_value_and_only_of_that():
    table = diffprobe.sweep(memorizer(ARRAYS), ARRAYS, sigmas=0.1, layers="all")
    cell, reported = table.iloc[1], table.attrs["summary"][0]
    assert (cell["n"], cell["validation_n"], reported["n"]) == (300, 100, 200)
    assert 300 * cell["value"] == pytest.approx(100 * cell["validation"] + 200 * reported["value"])

    chose = find_choosers(ProbeSamples(read_arrays(ARRAYS)), None).in_test.numpy()
    spoilt = ARRAYS | {
        "test_images": np.where(chose[:, None, None, None], ARRAYS["test_images"], 255 - ARRAYS["test_images"])
    }
    other = diffprobe.sweep(memorizer(ARRAYS), spoilt, sigmas=0.1, layers="all")
    assert other["validation"].equals(table["validation"]) and other.attrs["summary"][0]["value"] < 0.34


def test_the_datas_own_validation_split_chooses_and_the_whole_test_split_is_reported():
    arrays = ARRAYS | {f"val_{kind}": ARRAYS[f"test_{kind}"][:90] for kind in ("images", "labels")}
    arrays |= {f"test_{kind}": ARRAYS[f"test_{kind}"][90:] for kind in ("images", "labels")}
    chosen = summary(memorizer(arrays), arrays).iloc[0]
    assert chosen[["layer", "chosen_on", "validation_n", "n"]].tolist() == ["look", "validation", 90, 210]
    wrong = summary(memorizer(arrays), arrays | {"test_labels": (arrays["test_labels"] + 1) % 3}).iloc[0]
    assert wrong["validation"] == chosen["validation"] and wrong["value"] < 0.3


@pytest.mark.parametrize("probe_size", [None, 90])
def test_a_runs_unused_training_images_choose(probe_size):
    model, data = trained_on_a_subset(150)
    options = {"sigmas": 0.1, "layers": "all", "probe_size": probe_size, "test_size": 90, "metrics": ACCURACIES}
    table = diffprobe.sweep(model, data, **options)
    assert set(table["chosen_on"]) == {"unused training"} and table["chosen_value"].isna().all()
    assert table.query("layer == 'recall'")["validation"].max() < 0.45
    model.provenance = replace(model.provenance, training_data=None)  # as if it were somebody else's
    foreign = diffprobe.sweep(model, data, **options)
    assert set(foreign["chosen_on"]) == {"test part"} and foreign["value"].equals(table["value"])


def test_the_probe_does_not_learn_from_the_unused_images_that_choose():
    class Known(ProbeMetric):
        name = "known"

        def fit(self, context, train):
            return lambda features: (features[:, None] == train.features).all(2).any(1)

        def per_sample(self, outputs, labels):
            return outputs

    model, data = trained_on_a_subset(150)
    row = diffprobe.sweep(model, data, sigmas=0.1, layers="look", test_size=90, metrics=Known()).iloc[0]
    assert (row["validation"], row["validation_n"]) == (0, 60)


def test_nothing_is_chosen_without_a_score(cli):
    assert summary(small_denoiser(), toy_arrays(test=6), sigmas=[0.1, 1])[["sigma", "value"]].isna().all(axis=None)
    assert summary(small_denoiser(), toy_arrays(), sigmas=[0.1, 1], metrics="cka")["layer"].nunique() > 5
    write_config(changes={"trainer.max_epochs": 1, "probe": None, "csnr": None})
    fit(cli)
    text = cli("sweep", "run", "--sigmas=[0.1,1]", "--layers=all", "--test_size=6")
    assert "no score chooses among these" in text and "chosen by" not in text
    assert "on a part of the test samples (7), and reported on the other 16" in cli(
        "sweep", "run", "--sigmas=[0.1,1]", "--layers=all", "--shots=1"
    )


def test_a_run_knows_its_unused_images_during_training_and_afterwards(cli):
    write_config(changes={"trainer.max_epochs": 1, "data.init_args.subset_size": 12, "csnr": None})
    fit(cli)
    afterwards = diffprobe.sweep("run", sigmas=[0.06, 0.6])
    assert set(afterwards["chosen_on"]) == {"unused training"}
    assert results("run")["validation"].tolist() == pytest.approx(afterwards["validation"].tolist())


def test_seen_gap_shows_the_layer_that_has_memorized():
    gaps = diffprobe.sweep(memorizer(ARRAYS), ARRAYS, sigmas=0.1, layers="all", metrics="seen_gap").set_index("layer")
    assert gaps.loc["recall", "value"] == pytest.approx(2 / 3)
    assert gaps.loc["look", "ci_low"] < 0 < gaps.loc["look", "ci_high"]


def test_seen_gap_looks_at_a_runs_own_subset_and_refuses_other_data():
    model, data = trained_on_a_subset(120)
    options = {"sigmas": 0.1, "layers": "recall", "metrics": "seen_gap"}
    assert diffprobe.sweep(model, data, **options)["value"][0] == pytest.approx(2 / 3)
    with pytest.raises(diffprobe.InputError, match="samples that memorizer was trained on"):
        diffprobe.sweep(model, toy_arrays(), **options)
