"""Beyond the paper: noise level against layer, with baselines and the label-free choice of level."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import best_layer, select
from diffprobe.figures.style import BLUE, GREEN, PURPLE, SKY, curve, finish, panels, tested_on
from diffprobe.figures.sweep import heat_map


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    model = table.loc[table["metric"] == "icr", "model"].iloc[0]
    probes, icr = (select(table, model=model, metric=metric) for metric in ("probe_accuracy", "icr"))
    figure, axes = panels(2, 2, tested_on(table), (5.6, 3.5))
    for ax in axes[::2]:
        ax.remove()
    heat = figure.add_subplot(axes[1].get_gridspec()[:, 0])
    heat_map(heat, probes)
    heat.set_title(
        f"(a) {model}, {table['dataset'].iloc[0]}; framed: chosen on training data", fontsize=10, loc="right"
    )

    bottleneck, best = icr["layer"].iloc[0], best_layer(probes)
    curve(axes[1], best, best["layer"].iloc[0], PURPLE)
    curve(axes[1], select(probes, layer=bottleneck), bottleneck, BLUE)
    curve(axes[1], select(table, model=model, metric="knn_accuracy"), f"{bottleneck}, k-NN", SKY)
    curve(axes[1], select(table, model="baseline/pixels", metric="probe_accuracy"), "raw pixels")
    curve(axes[1], select(table, model="baseline/untrained"), f"{bottleneck}, untrained")
    curve(axes[3], icr, bottleneck, BLUE)
    for ax in axes[1::2]:
        ax.axvline(icr["sigma"].iloc[icr["value"].argmin()], color=GREEN, linewidth=1, label="ICR's choice")
    finish(axes[1], "Accuracy", "(b) Curves and baselines", legend=False)
    axes[1].legend(fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    finish(axes[3], "icr", "(c) Choosing the level with no labels")
    return figure
