"""Beyond the paper: noise level against layer, with baselines and the label-free choice of level."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Scale, Source
from diffprobe.paper.runs import ddpm
from diffprobe.results.drawing import axis_label, curve, heat_map, tested_on
from diffprobe.results.style import BLUE, GREEN, PURPLE, SKY, VERMILION, finish, panels
from diffprobe.results.summary import leading_curves
from diffprobe.results.table import select


def sources(scale: Scale) -> list[Source]:
    baselines = ["pixels", "untrained"]
    if scale.encoder:
        baselines.append(scale.encoder)
    return [
        ddpm(scale, "cifar10", layers=["all"]),
        ddpm(scale, "cifar10", metrics=["knn_accuracy", "icr"], baselines=["pixels"]),
        ddpm(scale, "cifar10", timesteps=scale.timesteps[1:2], baselines=baselines),
    ]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    icr = select(table, metric="icr")
    model = icr["model"].iloc[0]
    bottleneck = icr["layer"].iloc[0]
    probes = select(table, model=model, metric="probe_accuracy")

    figure, (upper_left, curves, lower_left, label_free) = panels(2, 2, tested_on(table), (5.6, 3.5))
    upper_left.remove()
    lower_left.remove()
    left = figure.add_subplot(upper_left.get_gridspec()[:, 0])  # type: ignore[index]
    heat_map(left, probes)
    left.set_title(f"(a) {model}, {table['dataset'].iloc[0]}; framed: the chosen cell", fontsize=10, loc="right")

    best = leading_curves(probes)[0]
    curve(curves, best, best["layer"].iloc[0], PURPLE)
    curve(curves, select(probes, layer=bottleneck), bottleneck, BLUE)
    curve(curves, select(table, model=model, metric="knn_accuracy"), f"{bottleneck}, k-NN", SKY)
    curve(curves, select(table, model="baseline/pixels", metric="probe_accuracy"), "raw pixels")
    curve(curves, select(table, model="baseline/untrained"), f"{bottleneck}, untrained")
    for name, rows in table[table["sigma"].isna() & (table["model"] != "baseline/pixels")].groupby("model"):
        curve(curves, rows, str(name).removeprefix("baseline/"), VERMILION)
    curve(label_free, icr, bottleneck, BLUE)
    for ax in (curves, label_free):
        ax.axvline(icr.loc[icr["value"].idxmin(), "sigma"], color=GREEN, linewidth=1, label="ICR's choice")
    finish(curves, "Accuracy", "(b) Curves and baselines", legend=False)
    curves.legend(fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    finish(label_free, axis_label(icr), "(c) Choosing the level with no labels")
    return figure
