"""Figure 2: from memorization to generalization, over the size of the training set."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import best_row, select
from diffprobe.figures.style import BLUE, PURPLE, curve, finish, panels


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    samples, tested = (select(table, metric=name)["n"].iloc[0] for name in ("generalization_score", "probe_accuracy"))
    caption = f"{table['dataset'].iloc[0]}, {samples:,} generated and {tested:,} test samples. Bands are 95% intervals."
    figure, axes = panels(1, 2, caption, (4.4, 3.2))
    for (model, rows), shade in zip(table.groupby("model", sort=False), (PURPLE, BLUE), strict=False):
        peaks = [best_row(part) for _, part in select(rows, metric="probe_accuracy").groupby("subset_size")]
        for ax, line in zip(axes, (select(rows, metric="generalization_score"), pd.DataFrame(peaks)), strict=True):
            curve(ax, line, model, shade, x="subset_size", mark=False)
    titles = {"Generalization score": "(a) Memorization to generalization", "Peak probe accuracy": "(b) Representation"}
    for ax, (label, title) in zip(axes, titles.items(), strict=True):
        finish(ax, label, title)
        ax.set_xscale("log", base=2)
        ax.set_xlabel("Training images")
    return figure
