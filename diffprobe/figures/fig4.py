"""Figure 4: accuracy and CSNR on MoLRG, and the two rates of Theorem 1."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from diffprobe.figures.names import MOLRG_SETTINGS
from diffprobe.figures.style import GREEN, PURPLE, compare, finish, panels, tested_on
from diffprobe.theory import Mixture


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(table["dataset"].nunique(), 3, tested_on(table))
    for row, (dataset, rows) in enumerate(table.groupby("dataset", sort=False)):
        accuracy, csnr, rates = axes[3 * row : 3 * row + 3]
        compare(accuracy, rows, "probe_accuracy", f"(a) {dataset}")
        compare(csnr, rows, "csnr", "(b) CSNR of the posterior")
        mixture, sigmas = (
            Mixture(**MOLRG_SETTINGS[dataset]),
            np.geomspace(rows["sigma"].min(), rows["sigma"].max(), 200),
        )
        own, other = zip(*map(mixture.confidence_rates, sigmas), strict=True)
        denoising = [mixture.denoising_rate(sigma) for sigma in sigmas]
        rates.plot(sigmas, denoising, color=PURPLE, label=r"denoising rate $\sigma^2/\delta^2$")
        rates.plot(sigmas, own, color=GREEN, label="confidence rate, true class")
        rates.plot(sigmas, other, "--", color=GREEN, label="confidence rate, other class")
        rates.set_yscale("log")
        finish(rates, "Rate", "(c) The rates of Theorem 1")
    return figure
