"""Figure 7: the whole curve for each size of the training set."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import select
from diffprobe.figures.style import curve, finish, panels, ramp, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    table = select(table, metric="probe_accuracy")
    figure, axes = panels(1, table["model"].nunique(), f"{table['dataset'].iloc[0]}, {tested_on(table)}", (4.8, 3.6))
    for ax, (model, rows) in zip(axes, table.groupby("model", sort=False), strict=True):
        sizes = list(rows.groupby("subset_size"))
        for (size, line), shade in zip(sizes, ramp(len(sizes)), strict=True):
            curve(ax, line, f"{size:,}", shade)
        finish(ax, "probe_accuracy", model, legend=False)
        ax.sharey(axes[0])
    axes[-1].legend(
        title="Training images", fontsize=8, title_fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    axes[0].set_ylim(table["ci_low"].min() - 0.005, table["ci_high"].max() + 0.005)
    return figure
