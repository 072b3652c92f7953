"""Figure 4: accuracy and CSNR on MoLRG, and the two rates of Theorem 1."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.runs import LARGER_MIXTURE, PAPER_MIXTURE, mixture_name, molrg_curves
from diffprobe.paper.shared_claims import csnr_peaks, curves_peak_together, diffusion_beats_daes
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import GREEN, PURPLE, finish, panels
from diffprobe.theory import Mixture

MIXTURES = (PAPER_MIXTURE, LARGER_MIXTURE)


def sources(scale: Scale) -> list[Source]:
    return [source for mixture in MIXTURES for source in molrg_curves(scale, mixture, scale.seeds)]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(len(MIXTURES), 3, tested_on(table))
    for row, mixture in enumerate(MIXTURES):
        rows = table[table["dataset"] == mixture_name(mixture)]
        accuracy, csnr, rates = axes[3 * row : 3 * row + 3]
        compare(accuracy, rows, "probe_accuracy", f"(a) {mixture_name(mixture)}")
        compare(csnr, rows, "csnr", "(b) CSNR of the posterior")
        _rates(rates, mixture, np.geomspace(rows["sigma"].min(), rows["sigma"].max(), 200))
    return figure


def _rates(ax: Axes, mixture: Mixture, sigmas: np.ndarray) -> None:
    denoising = [mixture.denoising_rate(sigma) for sigma in sigmas]
    own, other = np.array([mixture.confidence_rates(sigma) for sigma in sigmas]).T
    ax.plot(sigmas, denoising, color=PURPLE, label=r"denoising rate $\sigma^2/\delta^2$")
    ax.plot(sigmas, own, color=GREEN, label="confidence rate, true class")
    ax.plot(sigmas, other, "--", color=GREEN, label="confidence rate, other class")
    ax.set_yscale("log")
    finish(ax, "Rate", "(c) The rates of Theorem 1")


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    yield from curves_peak_together(table)
    yield from csnr_peaks(table)
    for _, rows in table.groupby("dataset", sort=False):
        yield diffusion_beats_daes(rows, "diffusion")
