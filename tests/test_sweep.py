import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import randomised, results, small_denoiser, toy_arrays
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.api import prepare
from diffprobe.denoisers import EmpiricalDenoiser, NetworkDenoiser
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.ranks import Ranks
from diffprobe.evaluation.results import Results
from diffprobe.files import exclusive

GRID = {"sigmas": [0.06, 0.3, 1.0]}
ALL = ["probe_accuracy", "knn_accuracy", "ensemble_accuracy", "posterior_accuracy", "csnr", "swd", "cka", "icr"]


@pytest.fixture
def passes(monkeypatch):
    """The number of samples in each forward pass."""
    sizes, evaluate = [], NetworkDenoiser.evaluate
    monkeypatch.setattr(
        NetworkDenoiser, "evaluate", lambda self, x, *rest: sizes.append(len(x)) or evaluate(self, x, *rest)
    )
    return sizes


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


def test_the_test_split_chooses_nothing():
    denoiser, arrays = small_denoiser(), toy_arrays()
    wrong = arrays | {"test_labels": (arrays["test_labels"] + 1) % 3}
    right, shifted = (diffprobe.sweep(denoiser, data, layers="all", **GRID) for data in (arrays, wrong))
    assert right[["validation", "probe_c"]].equals(shifted[["validation", "probe_c"]])
    assert right["value"].mean() > 0.6 > shifted["value"].mean()
    chosen = [(table.attrs["summary"][0]["sigma"], table.attrs["summary"][0]["layer"]) for table in (right, shifted)]
    assert chosen[0] == chosen[1]


def test_the_cache_follows_weights_data_and_seed(passes):
    denoiser, arrays, options = small_denoiser(), toy_arrays(), {"sigmas": [0.3], "inputs": ["noisy"]}

    def cost(**changes):
        passes.clear()
        diffprobe.sweep(denoiser, arrays, **options | changes)
        return sum(passes)

    assert [cost(), cost(), cost(metrics=["knn_accuracy"]), cost(seed=1)] == [84, 0, 0, 84]
    arrays["test_images"][5, 0, 0, 0] += 1
    assert cost() == 23
    randomised(denoiser, 1e-4)
    assert cost() == 84
    for path in Path(".cache/features").iterdir():
        path.write_bytes(path.read_bytes()[:200])
    assert cost() == 84


def test_the_cache_notices_a_change_in_user_code():
    class Own(nn.Module):
        power = 1

        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2d(3, 3, 1)

        def forward(self, x, c_noise):
            return self.layer(x**self.power)

    denoiser = diffprobe.wrap(Own(), (3, 8, 8), "edm")
    before = diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])
    Own.power = 0
    assert diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])["value"][0] < 0.4 < before["value"][0]


def test_a_folder_resumes_grows_and_refuses_another_protocol(passes):
    denoiser, arrays = small_denoiser(), toy_arrays()
    diffprobe.sweep(denoiser, arrays, "out", sigmas=[0.06], cache=False)
    grown = diffprobe.sweep(denoiser, arrays, "out", cache=False, **GRID)
    assert sum(passes) == 3 * 84 and len(results("out")) == 3
    pd.testing.assert_frame_equal(grown, diffprobe.sweep(denoiser, arrays, **GRID), check_dtype=False)
    before = Path("out/results.csv").read_bytes()
    with pytest.raises(InputError, match="probe_size was 61, is now 30"):
        diffprobe.sweep(denoiser, arrays, "out", probe_size=30)
    with pytest.raises(InputError, match="weights was"):
        diffprobe.sweep(small_denoiser(), arrays, "out")
    with exclusive(Path("out")), pytest.raises(InputError, match="another process"):
        diffprobe.sweep(denoiser, arrays, "out")
    assert Path("out/results.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["NA", "001", 'a,"b"', "$x_{$ <b>é"])
def test_names_stay_text(name, cli):
    denoiser = diffprobe.wrap(small_denoiser().network, (3, 8, 8), "edm", name=name)
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=[0.1, 1])
    assert diffprobe.read_results("out")["model"].tolist() == [name] * 2
    cli("report", "out")
    page = Path("out/report.html").read_text()
    assert "<b>" not in page and "data:image/png" in page and "http" not in page.split("base64")[0]


def test_results_of_a_later_format_are_refused():
    diffprobe.sweep(small_denoiser(), toy_arrays(), "out", sigmas=[0.1])
    Path("out/manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="upgrade"):
        Results(Path("out"))


def test_baselines_leave_the_model_alone():
    denoiser = small_denoiser()
    alone = diffprobe.sweep(denoiser, toy_arrays(), cache=False, **GRID)
    table = diffprobe.sweep(denoiser, toy_arrays(), baselines=["pixels", "untrained"], cache=False, **GRID)
    assert table["model"].value_counts().to_dict() == {"small": 3, "baseline/untrained": 3, "baseline/pixels": 1}
    assert table[table["model"] == "small"]["value"].tolist() == alone["value"].tolist()


def test_shots_and_label_noise():
    setting = prepare(small_denoiser(), toy_arrays(), SweepOptions(shots=10, label_noise=0.3), Ranks())
    truth = setting.splits["train"].targets
    assert truth.bincount().tolist() == [10] * 3
    assert (setting.present[setting.train_labels] != truth).sum() == 9


def test_an_ensemble_of_one_is_the_probe_and_a_wider_one_averages_noise_away():
    options = {
        "sigmas": [0.5, 0.51, 0.52, 0.53, 0.54],
        "inputs": ["noisy"],
        "metrics": ["probe_accuracy", "ensemble_accuracy"],
    }
    denoiser, arrays = small_denoiser(), toy_arrays(300, 300)
    one, five = (
        diffprobe.sweep(denoiser, arrays, ensemble_width=w, **options).groupby("metric")["value"].mean() for w in (1, 5)
    )
    assert one["ensemble_accuracy"] == one["probe_accuracy"] < five["ensemble_accuracy"] - 0.05


def test_the_empirical_denoiser_only_copies():
    arrays = toy_arrays()
    images = arrays["train_images"][:20]
    arrays |= {"train_images": np.concatenate([images] * 12 + [images[:, :, ::-1]]), "train_labels": np.arange(260) % 3}
    memorizer = EmpiricalDenoiser(torch.from_numpy(arrays["train_images"]).permute(0, 3, 1, 2) / 127.5 - 1)
    scores = [
        diffprobe.sweep(d, arrays, metrics=["generalization_score"], samples=50)["value"][0]
        for d in (memorizer, small_denoiser())
    ]
    assert scores == [0, 1]


def test_an_sscd_file_is_used_with_its_threshold():
    torch.jit.save(
        torch.jit.script(nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.InstanceNorm2d(3), nn.Flatten())), "sscd.pt"
    )
    arrays = toy_arrays(9, 3)
    memorizer = EmpiricalDenoiser(torch.from_numpy(arrays["train_images"]).permute(0, 3, 1, 2) / 127.5 - 1)
    options = {"metrics": ["generalization_score"], "samples": 8, "descriptor": "sscd.pt"}
    assert [diffprobe.sweep(d, arrays, **options)["value"][0] for d in (memorizer, small_denoiser())] == [0, 1]
