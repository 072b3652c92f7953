"""The demo: a diffusion model and DAEs on MoLRG, beside the theory."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.style import compare, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(1, 2, f"MoLRG with {table['dataset'].iloc[0]}; {tested_on(table)}", (4.8, 3.6))
    compare(axes[0], table, "probe_accuracy", "Linear probe on the features")
    compare(axes[1], table, "csnr", "CSNR of the posterior")
    return figure
