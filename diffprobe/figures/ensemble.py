"""Beyond the paper: an ensemble over neighbouring levels, with and without wrong training labels."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import select
from diffprobe.figures.style import BLUE, PURPLE, curve, finish, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(1, table["dataset"].nunique(), f"{table['model'].iloc[0]}, {tested_on(table)}")
    for ax, (labels, rows) in zip(axes, table.groupby("dataset", sort=False), strict=True):
        curve(ax, select(rows, metric="probe_accuracy"), "one level", BLUE)
        curve(ax, select(rows, metric="ensemble_accuracy"), "three neighbouring levels", PURPLE)
        finish(ax, "Accuracy", labels)
    return figure
