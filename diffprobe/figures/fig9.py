"""Figure 9: the exact CSNR against Theorem 1."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import select
from diffprobe.figures.names import FIG9_DEFAULTS, FIG9_VARIED, mixture_name
from diffprobe.figures.style import compare, panels, tested_on


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(len(FIG9_VARIED), 3, tested_on(table), (3.7, 2.5))
    mixtures = [FIG9_DEFAULTS | {key: value} for key, values in FIG9_VARIED.items() for value in values]
    for ax, name in zip(axes, map(mixture_name, mixtures), strict=True):
        compare(ax, select(table, dataset=name), "csnr", name)
    return figure
