import json
import shutil
from pathlib import Path

import diffusers
import numpy as np
import pandas as pd
import pytest
import torch
from diffusers_parts import unet
from helpers import randomised, save_picture, small_denoiser, toy_arrays, toy_images, toy_scenes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.metrics import Cell, CellMetric, Score, mean_of, proportion
from diffprobe.sweeps.race import label_counts, survivors

SIGMAS = [0.01, 0.1, 0.3, 1, 3, 10]


class Planted(nn.Module):
    """Layer `b` shows the classes' colours most clearly at sigma 0.3. Elsewhere other pixels drown them."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Identity(), nn.Identity(), nn.Identity()

    def forward(self, x, c_noise):
        distance = (4 * c_noise - np.log(0.3)).abs()[:, None]
        for layer, penalty in ((self.a, 0.5), (self.b, 0.0), (self.c, 1.0)):
            layer(x.mean((2, 3)) + 0.3 * (penalty + distance) * x[:, :, 0, 0])
        return x


def planted():
    return diffprobe.wrap(Planted(), (3, 8, 8), "x0", layers=list("abc"), layouts=dict.fromkeys("abc", "BC"))


OPTIONS = {"sigmas": SIGMAS, "check_convention": False}


def test_it_finds_the_maps_best_cell_with_a_part_of_its_passes(passes):
    arrays = toy_arrays(2400, 300)
    probe = diffprobe.search(planted(), arrays, "out", cache=False, **OPTIONS)
    assert sum(passes) < len(SIGMAS) * 2700 / 3
    (best,) = diffprobe.sweep(planted(), arrays, layers="all", **OPTIONS).attrs["summary"]
    assert (probe.sigma, probe.layer) == (best["sigma"], best["layer"]) == (0.3, "b")
    assert (probe.record.found["value"], probe.record.found["n"]) == (best["value"], 200)
    assert pd.read_csv("out/summary.csv")["n"].item() == 200
    assert (probe.predict(arrays["test_images"]) == arrays["test_labels"].astype(str)).mean() == pytest.approx(
        pd.read_csv("out/results.csv")["value"].item()
    )


@pytest.mark.parametrize("validation_size", [0, 60])
def test_cells_that_stay_close_are_parted_as_a_sweep_parts_them(validation_size):
    arrays = toy_arrays(1200, 300)
    if validation_size:
        arrays |= {f"val_{kind}": toy_arrays(1, validation_size)[f"test_{kind}"] for kind in ("images", "labels")}
    options = {"sigmas": [0.04, 2.2], "layers": "b", "check_convention": False}
    probe = diffprobe.search(planted(), arrays, "out", cache=False, **options)
    whole = diffprobe.sweep(planted(), arrays, **options)
    final = pd.read_csv("out/race.csv").query("probe_size == 1200").sort_values("sigma")
    assert final["validation"].tolist() == pytest.approx(whole["validation"].tolist())
    assert probe.sigma == whole.attrs["summary"][0]["sigma"]


def test_the_samples_of_the_reported_value_have_no_say():
    arrays = toy_arrays(600, 90) | {f"val_{kind}": toy_arrays(1, 60)[f"test_{kind}"] for kind in ("images", "labels")}
    shuffled = arrays | {"test_labels": np.roll(arrays["test_labels"], 1)}
    for out, data in (("true", arrays), ("shuffled", shuffled)):
        diffprobe.search(planted(), data, out, **OPTIONS)
    assert Path("true/race.csv").read_bytes() == Path("shuffled/race.csv").read_bytes()
    assert diffprobe.load_probe("shuffled", planted()).record.found["value"] < 0.2


def test_a_sample_passes_a_level_once_and_a_sweeps_cache_serves_both_ways(passes):
    model, arrays = small_denoiser(), toy_arrays(700, 60)
    options = {"sigmas": 0.1, "layers": ["enc.8x8_conv", "enc.4x4_down"], "check_convention": False}
    probe = diffprobe.search(model, arrays, **options)
    assert sum(passes) == 760
    passes.clear()
    diffprobe.sweep(model, arrays, **options | {"layers": probe.layer})
    assert not passes
    diffprobe.sweep(model, arrays, **options | {"sigmas": [1, 2]})
    passes.clear()
    diffprobe.search(model, arrays, **options | {"sigmas": [1, 2]})
    assert not passes


@given(st.lists(st.floats(0.1, 0.9), min_size=1, max_size=40), st.booleans())
def test_the_leader_always_survives_and_at_most_half_of_the_levels(accuracies, lower_is_better):
    difficulty = torch.linspace(0, 1, 50)
    scores = {Cell(at % 8, "clean", at): proportion(difficulty < accuracy) for at, accuracy in enumerate(accuracies)}
    kept = survivors(scores, lower_is_better)
    values = [estimate.value for estimate in scores.values()]
    assert scores[kept[0]].value == (min if lower_is_better else max)(values)
    assert len({cell.sigma for cell in kept}) <= 4 and len(kept) <= 10


@given(st.integers(1, 10**6), st.integers(0, 1000))
def test_each_round_has_more_labels_and_the_last_has_all(labels, classes):
    *early, last = label_counts(labels, classes)
    assert last == labels and early == sorted(set(early))
    assert all(max(256, 4 * classes) <= count <= labels / 2 for count in early)


@pytest.mark.parametrize(
    ("metric", "arrays"),
    [
        ("icr", {"images": toy_arrays()["train_images"]}),
        ("knn_accuracy", toy_arrays()),
        ("segmentation_miou", toy_scenes()),
    ],
)
def test_any_metric_that_chooses_can_search(metric, arrays):
    model = small_denoiser()
    options = {"metrics": metric, "sigmas": [0.1, 5], "layers": "enc.8x8*", "probe_pixels": 500, "precision": 32}
    probe = diffprobe.search(model, arrays, **options)
    (best,) = diffprobe.sweep(model, arrays, **options).attrs["summary"]
    assert (probe.sigma, probe.layer, probe.record.found["value"]) == (best["sigma"], best["layer"], best["value"])
    images = toy_images(toy_arrays())
    expected = model.features(images, probe.sigma, probe.layer, probe.record.readout)[probe.layer]
    np.testing.assert_allclose(probe.features(images), expected, atol=1e-4)
    if metric != "knn_accuracy":
        with pytest.raises(InputError, match="features alone"):
            probe.predict(images)


def test_the_commands_give_new_files_the_classes_that_were_reported(cli):
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler()).save_pretrained("model")
    for number in range(45):
        save_picture(f"photos/{'test' if number < 15 else 'train'}/{'=ba'[number % 3]}/{number}.png", number % 3, 12)
    search = ["search", "model", "--data=photos", "--timesteps=[10,900]", "--precision=32", "--out=found"]
    assert "reported on the other 10" in cli(*search)
    cli("apply", "found", "--data=photos/test", "--out=classes.csv")
    table = pd.read_csv("classes.csv")
    hits = table["predicted"].str[-1] == table["name"].str.lstrip("'").str[0]
    assert hits.mean() == pytest.approx(pd.read_csv("found/results.csv")["value"].item()) and len(table) == 15
    assert "exists already" in cli("apply", "found", "--data=photos", "--out=classes.csv", fails=True)
    assert "probe of another search" in cli(*search, "--layers=bottleneck", fails=True)

    shutil.move("model", "moved")
    assert "no model at" in cli("apply", "found", "--data=photos", "--out=all.npz", fails=True)
    cli("apply", "found", "--data=photos/test/a/2.png", "--out=one.npz", "--model=moved")
    probe, one = diffprobe.load_probe("found", "moved"), np.load("one.npz")
    picture = Image.open("photos/test/a/2.png")
    for given_as in ("photos/test/a/2.png", [Path("photos/test/a/2.png")], picture, [picture]):
        np.testing.assert_allclose(probe.probabilities(given_as), one["probabilities"], atol=1e-5)
    assert probe.predict(np.array(picture)).tolist() == one["predicted"].tolist() and probe.classes == list("=ab")
    with pytest.raises(InputError, match="not the model that the probe was fitted on"):
        diffprobe.load_probe("found", small_denoiser())


def test_a_saved_probe_keeps_its_condition_and_imports_nothing_that_it_names():
    model, arrays = small_denoiser(classes=3), toy_arrays()
    probe = diffprobe.search(model, arrays, "out", sigmas=0.1, layers="bottleneck", condition=1, precision=32)
    expected = model.features(toy_images(arrays), 0.1, condition=1)[probe.layer]
    np.testing.assert_allclose(diffprobe.load_probe("out", model).features(arrays["test_images"]), expected, atol=1e-4)
    randomised(model)
    np.testing.assert_allclose(probe.features(arrays["test_images"]), expected, atol=1e-4)
    with pytest.raises(InputError, match="given as an object"):
        diffprobe.load_probe("out")
    Path("planted.py").write_text("raise SystemExit('imported')")
    record = json.loads(Path("out/probe.json").read_text())
    Path("out/probe.json").write_text(json.dumps(record | {"readout": "planted.readout"}))
    with pytest.raises(InputError, match="is your own"):
        diffprobe.load_probe("out", model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "cka"}, "cannot choose"),
        ({"test_size": 5}, "cannot choose"),
        ({"metrics": "csnr"}, "reads no layer"),
        ({"metrics": "ensemble_accuracy"}, "several levels"),
        ({"metrics": ["probe_accuracy", "icr"]}, "one metric"),
        ({"condition": "labels"}, "no labels to condition on"),
        ({"layer": "all"}, "did you mean 'layers'"),
    ],
)
def test_mistakes_are_named_before_any_pass(passes, options, message):
    with pytest.raises(InputError, match=message):
        diffprobe.search(small_denoiser(), toy_arrays(), **options)
    assert not passes


def test_a_metric_of_ones_own_that_gives_no_validation_is_named():
    class Norm(CellMetric):
        name = "norm"

        def score(self, context, train, test):
            return Score(mean_of(test.norm(dim=1)))

    with pytest.raises(InputError, match="norm gives no `validation`"):
        diffprobe.search(small_denoiser(), toy_arrays(), metrics=Norm(), layers="bottleneck")


def test_the_callers_autocast_does_not_reach_the_saved_probe():
    model, arrays = small_denoiser(), toy_arrays()
    options = {"sigmas": 0.1, "layers": "bottleneck", "precision": 32, "cache": False}
    expected = diffprobe.search(model, arrays, **options)
    with torch.autocast("cpu", torch.bfloat16):
        found = diffprobe.search(model, arrays, **options)
    images = arrays["test_images"]
    np.testing.assert_allclose(found.probabilities(images), expected.probabilities(images), atol=1e-5)
