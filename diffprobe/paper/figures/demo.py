"""The demo: a diffusion model and DAEs on MoLRG, beside the theory."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Scale, Source
from diffprobe.paper.runs import PAPER_MIXTURE, molrg_curves
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels


def sources(scale: Scale) -> list[Source]:
    return molrg_curves(scale, PAPER_MIXTURE, scale.seeds[:1])


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, (accuracy, csnr) = panels(1, 2, f"MoLRG with {table['dataset'].iloc[0]}; {tested_on(table)}", (4.8, 3.6))
    compare(accuracy, table, "probe_accuracy", "Linear probe on the features")
    compare(csnr, table, "csnr", "CSNR of the posterior")
    return figure
