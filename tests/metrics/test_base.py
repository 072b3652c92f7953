"""Metrics of a user's own, in the sweep, the summary, the plots and the callbacks."""

import inspect
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from helpers import (
    fit,
    results,
    small_denoiser,
    toy_arrays,
    toy_images,
    write_config,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import diffprobe
from diffprobe import InputError
from diffprobe.metrics import (
    CellMetric,
    CurveMetric,
    MapMetric,
    ModelMetric,
    ProbeAccuracy,
    Score,
)
from diffprobe.metrics.uncertainty import exact, mean_of
from diffprobe.results.plots import sweep_figures
from diffprobe.results.store import Results
from diffprobe.results.summary import summarise
from diffprobe.results.text import as_text


@dataclass
class Error(CellMetric):
    power: int = 2

    name = "error"
    label = "Posterior error ($)"
    lower_is_better = True
    reads_posterior = True

    def score(self, context, train, test):
        errors = []
        for posterior, split in ((test, context.samples.test), (train, context.samples.train)):
            errors.append(mean_of(posterior.sub_(split.samples().flatten(1)).abs().pow(self.power).mean(1)))
        return Score(*errors)


@pytest.mark.draws
def test_lower_is_better_holds_in_the_summary_and_after_the_object_is_gone(cli):
    denoiser, arrays = small_denoiser(), toy_arrays()
    options = {"sigmas": [0.01, 0.3, 3.0], "precision": 32}
    table = diffprobe.sweep(denoiser, arrays, "out", metrics=[Error(), Error(power=1), "csnr"], **options)
    x = toy_images(arrays)
    expected = [(denoiser(x, sigma) - x).square().mean().item() for sigma in options["sigmas"]]
    assert table.query("power == 2")["value"].tolist() == pytest.approx(expected, rel=1e-3)
    assert [line["sigma"] for line in table.attrs["summary"][:2]] == [0.01, 0.01]
    alone = diffprobe.sweep(denoiser, arrays, metrics="csnr", cache=False, **options)
    assert table.query("metric == 'csnr'")["value"].tolist() == alone["value"].tolist()  # despite `sub_`

    stored = Results.read(Path("out")).table()
    assert summarise(stored).query("metric == 'error'")["sigma"].tolist() == [0.01, 0.01]
    assert "minimum at sigma 0.01" in as_text(stored)
    panel = sweep_figures(stored)["curves"].axes[0]
    assert panel.get_ylabel() == r"Posterior error (\$)"
    assert panel.get_legend_handles_labels()[1] == ["small, power=2", "small, power=1"]


def test_an_edited_metric_replaces_its_rows_without_a_forward_pass(passes, monkeypatch):
    denoiser = small_denoiser()
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=0.3, metrics=Error)
    passes.clear()
    monkeypatch.setattr(Error, "score", lambda *arguments: Score(exact(7.0)))
    diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=0.3, metrics=Error)
    assert results("out")["value"].tolist() == [7] and not passes


def test_a_curve_metric_and_a_model_metric_of_ones_own():
    class Gain(CurveMetric):
        name = "gain"
        member = ProbeAccuracy()

        def combine(self, context, scores):
            return [Score(exact(score.estimate.value - scores[0].estimate.value)) for score in scores]

    class Weights(ModelMetric):
        name = "weights"

        def score(self, context):
            return Score(exact(sum(weight.numel() for weight in context.denoiser.parameters())))

    denoiser = small_denoiser()
    options = {"sigmas": [0.06, 3.0], "inputs": "noisy", "metrics": ["probe_accuracy", Gain(), Weights()]}
    values = diffprobe.sweep(denoiser, toy_arrays(), "out", **options).groupby("metric")["value"].agg(list)
    low, high = values["probe_accuracy"]
    assert values["gain"] == [0, high - low] and high < low
    assert values["weights"] == [sum(weight.numel() for weight in denoiser.parameters())]


def test_the_callers_autocast_reaches_no_hook_of_a_metric():
    dtypes = {}

    def product_in(hook):
        dtypes[hook] = (torch.ones(2, 2) @ torch.ones(2, 2)).dtype
        return Score(exact(0))

    class OfCell(CellMetric):
        name = "of_cell"

        def prepare(self, context):
            product_in("prepare")

        def score(self, context, train, test):
            return product_in("cell")

    class OfMaps(MapMetric):
        name = "of_maps"

        def score(self, context, level):
            return [product_in("maps")]

    class OfCurve(CurveMetric):
        name = "of_curve"
        member = OfCell()

        def combine(self, context, scores):
            return [product_in("curve")]

    class OfModel(ModelMetric):
        name = "of_model"

        def score(self, context):
            return product_in("model")

    with torch.autocast("cpu", torch.bfloat16):
        diffprobe.sweep(small_denoiser(), toy_arrays(), sigmas=0.1, metrics=[OfMaps(), OfCurve(), OfModel()])
        product_in("caller")
    assert dtypes.pop("caller") == torch.bfloat16
    assert dtypes == dict.fromkeys(["prepare", "cell", "maps", "curve", "model"], torch.float32)


def test_maps_reach_a_metric_that_asks_for_them():
    class Height(CellMetric):
        name = "height"
        reads = ("test",)
        flattens = False

        def score(self, context, maps):
            return Score(exact(maps.shape[2]))

    layers = ["enc.8x8_conv", "bottleneck"]
    table = diffprobe.sweep(small_denoiser(), toy_arrays(), sigmas=0.1, layers=layers, readouts="none", metrics=Height)
    assert table["value"].tolist() == [8, 4]


class Renamed(Error):
    name = "csnr"


class Twin(Error):
    pass


class Bare(Error):
    name = "bare"

    def score(self, context, train, test):
        return 0.5


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ([Renamed()], "name of a shipped metric"),
        ([Error(), Twin()], "two different metrics"),
        ([Bare()], "must return a Score"),
        ([len], "no metric"),
    ],
)
def test_a_bad_metric_is_named(metrics, cause):
    with pytest.raises(InputError, match=cause):
        diffprobe.sweep(small_denoiser(), toy_arrays(), sigmas=0.1, metrics=metrics)


def test_an_own_metric_is_monitored_during_training(cli):
    Path("own.py").write_text(
        "from dataclasses import dataclass\nfrom diffprobe.metrics import *\n" + inspect.getsource(Error)
    )
    stop = {"class_path": "EarlyStopping", "init_args": {"monitor": "error/best", "patience": 1, "min_delta": 9}}
    metric = {"class_path": "own.Error", "init_args": {"power": 1}}
    write_config(changes={"probe.metrics": [metric], "trainer.callbacks": [stop]})
    for _ in range(2):
        fit(cli)
        rows = results("run").query("metric == 'error'")
        assert rows["step"].unique().tolist() == [4, 8] and set(rows["power"]) == {1}
    best = [event.value for event in EventAccumulator("run").Reload().Scalars("error/best")]
    assert best == pytest.approx(rows.groupby("step")["validation"].min().tolist())
    cli("sweep", "run", "--sigmas=0.06", f"--metrics=[{json.dumps(metric)}]", "--out=swept")
    assert results("swept")["value"].item() == rows.query("step == 8 and sigma == 0.06")["value"].item()
