"""The look that all plots share. Nothing here touches pyplot or matplotlib's global settings."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from diffprobe.evaluation.summary import LOWER_IS_BETTER, best_row
from diffprobe.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
_KINDS = {
    "theory/optimal": "black",
    "theory/theorem1": GREEN,
    "theory/": "#777777",
    "baseline/pixels": "#777777",
    "baseline/": ORANGE,
    "dae": VERMILION,
    "diffusion": BLUE,
    "ddpm": BLUE,
}
LABELS = {
    "probe_accuracy": "Probe accuracy",
    "knn_accuracy": "k-NN accuracy",
    "ensemble_accuracy": "Ensemble accuracy",
    "posterior_accuracy": "Posterior accuracy",
    "csnr": "CSNR",
    "swd": "SWD to the reference level",
    "cka": "CKA with the reference level",
    "icr": "ICR (lower is better)",
    "generalization_score": "Generalization score",
}
NAMES = {
    "theory/optimal_posterior": "optimal posterior",
    "theory/theorem1": "Theorem 1",
    "theory/bayes": "Bayes limit",
    "dae": "DAEs",
    "ddpm": "DDPM",
}
SIGMA = r"Noise level $\sigma$"


def plain(text: object) -> str:
    """A user's name as text: not as mathematics, and not hidden from a legend by a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def colour(model: str) -> str:
    """A model keeps its colour across figures."""
    known = (shade for kind, shade in _KINDS.items() if kind in model)
    return next(known, (BLUE, PURPLE, SKY)[zlib.crc32(model.encode()) % 3])


def ramp(count: int) -> list[Any]:
    """Colours for an ordered family of curves."""
    return [colormaps["viridis"](0.85 * index / max(count - 1, 1)) for index in range(count)]


def panels(rows: int, columns: int, caption: str = "", size: tuple[float, float] = (4.0, 3.2)) -> tuple[Figure, Any]:
    """A figure and its axes as a flat list."""
    figure = Figure(figsize=(max(5.2, size[0] * columns), size[1] * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.tick_params(labelsize=9)
    if caption:
        figure.supxlabel(plain(caption), fontsize=8, color="#444444", wrap=True)
    return figure, axes


def finish(ax: Axes, metric: str, title: str = "", legend: bool = True) -> None:
    """A logarithmic sigma axis, labels and a legend."""
    ax.set(xscale="log", xlabel=SIGMA, ylabel=LABELS.get(metric, metric))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = ax.get_xlim()
    ax.xaxis.set_minor_formatter(NullFormatter() if high > 20 * low else FuncFormatter(_some_ticks))
    values = [value for line in ax.lines for value in np.asarray(line.get_ydata())]
    if metric == "csnr" and max(values) > 100 * min(values) > 0:
        ax.set(yscale="log", ylim=(min(values) / 1.5, max(values) * 1.5))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_title(plain(title), fontsize=10, loc="left")
    if legend and ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=8, frameon=False)


def _some_ticks(value: float, _: object) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "25" else ""


def curve(
    ax: Axes, rows: pd.DataFrame, label: str, shade: Any = None, style: str = "-", x: str = "sigma", mark: bool = True
) -> None:
    """One curve with its 95% band. A star marks the level that validation chose, or else the peak."""
    shade = colour(rows["model"].iloc[0]) if shade is None else shade
    if rows[x].isna().all():
        ax.axhline(rows["value"].iloc[0], color=shade, linestyle=":", linewidth=1.3, label=plain(label))
        return
    rows = rows.sort_values(x)
    along, sampled = rows[x].astype(float), bool(rows["n"].notna().all())
    ax.plot(
        along,
        rows["value"],
        style,
        color=shade,
        label=plain(label),
        linewidth=1.5,
        marker="o" * sampled,
        markersize=3 if len(rows) > 1 else 7,
    )
    ceiling = 1 if "accuracy" in rows["metric"].iloc[0] else None  # an interval over seeds may pass what is possible
    ax.fill_between(
        along, rows["ci_low"].clip(lower=0), rows["ci_high"].clip(upper=ceiling), color=shade, alpha=0.14, linewidth=0
    )
    if mark and sampled and len(rows) > 1:
        best = best_row(rows)
        if best is None:
            lowest = rows["metric"].iloc[0] in LOWER_IS_BETTER
            best = rows.iloc[rows["value"].argmin() if lowest else rows["value"].argmax()]
        ax.plot(best[x], best["value"], "*", color=shade, markersize=12, markeredgecolor="white", markeredgewidth=0.6)


def tested_on(table: pd.DataFrame) -> str:
    """The end of a caption."""
    counts = table.loc[~table["metric"].isin(["icr", "generalization_score"]), "n"].dropna().unique()
    tested = f"{' or '.join(f'{int(count):,}' for count in sorted(counts))} test samples. " * bool(len(counts))
    peak = ", or the peak of CSNR" * bool((table["metric"] == "csnr").any())
    return f"{tested}Bands are 95% intervals. A star marks the level chosen on training data{peak}."


def compare(ax: Axes, rows: pd.DataFrame, metric: str, title: str = "") -> None:
    """A panel with one curve for each model and input."""
    rows = rows[rows["metric"] == metric]
    both = rows["input"].nunique() > 1
    for (model, kind), line in rows.groupby(["model", "input"], sort=False):
        noisy = both and kind == "noisy"
        label = f"{kind} input" if both else NAMES.get(model, model)
        dashed = noisy or line["n"].isna().all()
        curve(ax, line, label, ORANGE if noisy else None, "--" if dashed else "-", mark=metric not in ("swd", "cka"))
    finish(ax, metric, title)


def save(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    for kind in formats:
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as file:
            figure.savefig(file, format=kind, dpi=140, metadata={"CreationDate": None} if kind == "pdf" else None)
