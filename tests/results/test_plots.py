import re
from itertools import product

import pandas as pd
import pytest
import torch
from helpers import small_denoiser, toy_arrays

import diffprobe
from diffprobe.metrics import ProbeAccuracy, Score, proportion
from diffprobe.results.plots import curves
from diffprobe.results.store import Results
from diffprobe.results.table import as_table, metric_columns, score_columns
from diffprobe.results.text import as_text


def swept(tmp_path, name, **options):
    diffprobe.sweep(small_denoiser(), toy_arrays(), name, sigmas=[0.1, 1], **options)
    return Results.read(tmp_path / name).table()


def test_a_baseline_says_which_of_two_probes_it_belongs_to(tmp_path):
    table = pd.concat([swept(tmp_path, "all"), swept(tmp_path, "few", shots=5, baselines="pixels")], ignore_index=True)
    labels = curves(table).axes[0].get_legend_handles_labels()[1]
    assert [("pixels" in label, "shots=5" in label) for label in labels] == [
        (False, False),
        (False, True),
        (True, True),
    ]


def test_a_long_legend_covers_no_curve(tmp_path):
    figure = curves(swept(tmp_path, "out", readouts=["mean", "max"], baselines=["pixels", "untrained"]))
    figure.draw_without_rendering()
    (ax,) = figure.axes
    legend = ax.get_legend().get_window_extent()
    assert not legend.overlaps(ax.get_window_extent()) and legend.y0 > 0


def table_of(values, count=400, sigmas=(0.1, 1), steps=(1,), layers=("mid",)):
    """Each level has test samples of its own, so their errors do not cancel."""
    rows = []
    for step, layer, (sigma, value) in product(steps, layers, zip(sigmas, values, strict=True)):
        estimate = proportion(torch.randperm(count) < round(count * value * step / max(steps)))
        place = {"model": "m", "dataset": "d", "input": "clean", "step": step, "layer": layer, "sigma": sigma}
        rows.append(place | metric_columns(ProbeAccuracy()) | score_columns(Score(estimate, estimate)))
    return as_table(rows)


@pytest.mark.parametrize("sigmas", [(0.023, 0.585), (0.11, 0.19), (0.002, 80)])
def test_the_axis_of_levels_has_several_labels(sigmas):
    (ax,) = curves(table_of([0.5, 0.6], sigmas=sigmas)).axes
    assert 2 <= len(ax.get_xticklabels()) <= 7


def test_layers_are_mapped_over_the_steps_at_the_last_best_level():
    figures = diffprobe.plot(table_of([0.4, 0.8], steps=(5, 10), layers=("early", "late")))
    ax = figures["steps_layer_probe_accuracy_clean"].axes[0]
    assert ax.images[0].get_array().tolist() == [[0.4, 0.8]] * 2
    assert [label.get_text() for label in ax.get_yticklabels()] == ["early", "late"]


def test_an_inconclusive_curve_says_how_many_samples_would_settle_it():
    """Two independent shares near a half need 2 x 0.25 x (1.97 / gap)^2 samples."""
    count = re.search(r"about ([\d,]+) test samples would show it to be rising", as_text(table_of([0.48, 0.52])))[1]
    assert 0.8 < int(count.replace(",", "")) / (0.5 * (1.97 / 0.04) ** 2) < 1.8
    assert "has a dip" in as_text(table_of([0.8, 0.3, 0.8], sigmas=(0.1, 1, 10)))
