"""Figure 6: one shared network against separate DAEs."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.style import compare, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    caption = f"Distances are to the features at sigma 0.06. {tested_on(table)}"
    figure, axes = panels(table["dataset"].nunique(), 3, caption)
    spots = iter(axes)
    for dataset, rows in table.groupby("dataset", sort=False):
        for metric in ("probe_accuracy", "swd", "cka"):
            compare(next(spots), rows, metric, dataset)
    return figure
