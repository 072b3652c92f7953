"""Figure 1: features and posterior over noise levels, and clean against noisy input."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread

from diffprobe.evaluation.summary import select
from diffprobe.figures.style import BLUE, GREEN, SIGMA, compare, curve, finish, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    main = select(table, model=select(table, metric="posterior_accuracy")["model"].iloc[0])
    pairs = list(table[table["model"] != main["model"].iloc[0]].groupby(["dataset", "model"], sort=False))
    figure, axes = panels(1 + len(pairs) // 2, 2, tested_on(table), (4.8, 3.0))
    curve(axes[0], select(main, metric="probe_accuracy"), "features, linear probe", BLUE)
    curve(axes[0], select(main, metric="posterior_accuracy"), "posterior, MLP probe", GREEN)
    finish(axes[0], "Accuracy", f"(a) {main['model'].iloc[0]}, {main['dataset'].iloc[0]}")

    picture, sigmas = imread(folder / "posteriors.png"), main["sigma"].unique()
    axes[1].imshow(picture, extent=(-0.5, len(sigmas) + 0.5, 4, 0))
    axes[1].set_xticks(range(len(sigmas) + 1), ["input", *(f"{sigma:.2g}" for sigma in sigmas)], fontsize=7)
    axes[1].set(yticks=[], xlabel=SIGMA, frame_on=False)
    axes[1].grid(False)
    axes[1].set_title("(b) Posterior of a clean image", fontsize=10, loc="left")
    for index, (ax, ((dataset, model), rows)) in enumerate(zip(axes[2:], pairs, strict=True)):
        compare(ax, rows, "probe_accuracy", f"({'cd'[index % 2]}) {model}, {dataset}")
    return figure
