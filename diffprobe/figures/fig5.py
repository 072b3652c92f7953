"""Figure 5: accuracy and CSNR on real images, diffusion against DAEs."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.style import compare, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    groups = list(table.groupby(table["step"].notna()))  # a pretrained model has no step, and its own row
    figure, axes = panels(len(groups), 2, tested_on(table), (4.6, 3.1))
    for row, (trained, rows) in enumerate(groups):
        title = f"{rows['dataset'].iloc[0]}, {'same network and budget' if trained else 'pretrained'}"
        compare(axes[2 * row], rows, "probe_accuracy", f"(a) {title}")
        compare(axes[2 * row + 1], rows, "csnr", f"(b) {title}")
    return figure
