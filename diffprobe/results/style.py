"""The look that all plots share. Nothing here touches pyplot or matplotlib's global settings."""

import textwrap
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from diffprobe.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
# For more curves than that: Paul Tol's muted colours, then his dark and his light ones.
MORE_COLOURS = (
    *("#332288", "#882255", "#117733", "#999933", "#AA4499", "#44AA99", "#CC6677", "#DDCC77"),
    *("#222255", "#663333", "#225555", "#666633", "#77AADD", "#EE8866", "#BBCC33", "#FFAABB"),
)
GREY = "#777777"
RED = "#D00000"
SIGMA = r"Noise level $\sigma$"

_COLOURS_BY_NAME = {
    "theory/optimal": "black",
    "theory/theorem1": GREEN,
    "theory/": GREY,
    "baseline/pixels": GREY,
    "baseline/": ORANGE,
    "dae": VERMILION,
    "diffusion": BLUE,
    "ddpm": BLUE,
}


def plain(text: object) -> str:
    """A user's name as text: not as mathematics, and not hidden from a legend by a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def wrapped_label(label: str) -> str:
    """A long label would be cut off at the ends of its upright axis."""
    return plain(textwrap.fill(label, 34))


def colour(model: str) -> str:
    """A model keeps its colour across figures."""
    for name, shade in _COLOURS_BY_NAME.items():
        if name in model:
            return shade
    return (BLUE, PURPLE, SKY)[zlib.crc32(model.encode()) % 3]


def ramp(count: int) -> list[Any]:
    """Colours for an ordered family of curves."""
    return [colormaps["viridis"](0.85 * index / max(count - 1, 1)) for index in range(count)]


def panels(
    rows: int, columns: int, caption: str = "", size: tuple[float, float] = (4.0, 3.2)
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches."""
    figure = Figure(figsize=(max(5.2, size[0] * columns), size[1] * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.tick_params(labelsize=9)
    if caption:
        set_caption(figure, plain(caption))
    return figure, axes


def set_caption(figure: Figure, text: str) -> None:
    figure.supxlabel(text, fontsize=8, color="#444444", wrap=True)


def finish(ax: Axes, label: str, title: str = "", legend: bool = True) -> None:
    """A logarithmic sigma axis, labels and a legend. Values over more than two decades get a logarithmic axis too."""
    ax.set(xscale="log", xlabel=SIGMA, ylabel=wrapped_label(label))
    _tick_levels(ax)
    values = [value for line in ax.lines for value in np.asarray(line.get_ydata())]
    if max(values) > max(1, 100 * min(values)) and min(values) > 0:
        ax.set(yscale="log", ylim=(min(values) / 1.5, max(values) * 1.5))
        ax.yaxis.set_major_formatter(FuncFormatter(_plain_number))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_title(plain(title), fontsize=10, loc="left")
    if legend and ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=8, frameon=False)


def _tick_levels(ax: Axes) -> None:
    """At least three labels: the powers of ten, else also their twos and fives, else the levels themselves."""
    low, high = ax.get_xlim()
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    curves = [line for line in ax.lines if line.get_transform() is ax.transData]
    ticks: Any = sorted({level for line in curves for level in np.ravel(line.get_xdata())})
    for candidates in (np.outer(powers, [1, 2, 5]).ravel(), powers):
        inside = candidates[(candidates >= low) & (candidates <= high)]
        if len(inside) >= 3:
            ticks = inside
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())


def _plain_number(value: float, position: object) -> str:
    return f"{value:g}"


def save(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    for kind in formats:
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as file:
            figure.savefig(file, format=kind, dpi=140, metadata={"CreationDate": None} if kind == "pdf" else None)
