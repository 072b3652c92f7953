from pathlib import Path

import numpy as np
import pytest
from helpers import small_denoiser, toy_arrays

import diffprobe

GRID = {"sigmas": [0.06, 0.3, 1.0]}


ALL = ["probe_accuracy", "knn_accuracy", "ensemble_accuracy", "posterior_accuracy", "csnr", "swd", "cka", "icr"]


def test_one_pass_serves_every_metric_and_layer(passes):
    denoiser = small_denoiser()
    table = diffprobe.sweep(denoiser, toy_arrays(), "out", metrics=ALL[:-1], layers="all", cache=False, **GRID)
    assert sum(passes) == 3 * (61 + 23)
    assert set(table["layer"].dropna()) == set(denoiser.layers) and set(table["metric"]) == set(ALL[:-1])
    header = "model,dataset,subset_size,seed,step,sigma,timestep,layer,input,metric,value,"
    assert Path("out/results.csv").read_text().startswith(header)
    assert Path("out/layers_probe_accuracy_clean.png").exists()
    at_reference = table[table["sigma"] == 0.06].groupby("metric")["value"]
    assert at_reference.max()["swd"] == 0 and at_reference.min()["cka"] == pytest.approx(1)


def test_results_do_not_depend_on_batch_size_or_class_names():
    denoiser, arrays = small_denoiser(), toy_arrays()
    renamed = arrays | {key: np.array(["z", "k", "a"])[arrays[key]] for key in ("train_labels", "test_labels")}
    options = {"metrics": ALL, "inputs": ["noisy"], "cache": False, "precision": 32, **GRID}
    first, second = (
        diffprobe.sweep(denoiser, arrays, **options),
        diffprobe.sweep(denoiser, renamed, batch_size=7, **options),
    )
    np.testing.assert_allclose(first["value"], second["value"], rtol=1e-3, atol=1e-9)
