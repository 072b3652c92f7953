"""Figure 8: clean against noisy input for DDPMs."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.style import compare, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    groups = list(table.groupby(["model", "dataset"], sort=False))
    figure, axes = panels(1, len(groups), tested_on(table), (4.6, 3.3))
    for ax, ((model, dataset), rows) in zip(axes, groups, strict=True):
        compare(ax, rows, "probe_accuracy", f"{model}, {dataset}")
    return figure
