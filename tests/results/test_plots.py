import pandas as pd
from helpers import small_denoiser, toy_arrays

import diffprobe
from diffprobe.results.plots import curves
from diffprobe.results.store import Results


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
