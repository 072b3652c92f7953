"""Rows of the results table on one pair of axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from diffprobe.results.style import ORANGE, RED, SIGMA, colour, finish, plain, ramp, wrapped_label
from diffprobe.results.summary import best_row, choosing_samples, marked_row
from diffprobe.results.table import is_share, lower_is_better

_LEGEND_NAMES = {
    "theory/optimal_posterior": "optimal posterior",
    "theory/theorem1": "Theorem 1",
    "theory/bayes": "Bayes limit",
    "dae": "DAEs",
    "ddpm": "DDPM",
}


def legend_name(model: str) -> str:
    return _LEGEND_NAMES.get(model, model)


def axis_label(rows: pd.DataFrame) -> str:
    return rows["label"].iloc[0]


def is_exact(rows: pd.DataFrame) -> bool:
    """Whether the values come from a formula, and not from samples."""
    return bool(rows["n"].isna().all())


def curve(
    ax: Axes, rows: pd.DataFrame, label: str, shade: Any = None, style: str = "-", x: str = "sigma", mark: bool = True
) -> None:
    """One curve with its 95% band; a row with no `x` is a level line. A star marks the chosen level, or the peak."""
    if shade is None:
        shade = colour(rows["model"].iloc[0])
    if rows[x].isna().all():
        ax.axhline(rows["value"].iloc[0], color=shade, linestyle=":", linewidth=1.3, label=plain(label))
        return
    rows = rows.sort_values(x)
    along = rows[x].astype(float)
    marker = "" if is_exact(rows) else "o"
    size = 3 if len(rows) > 1 else 7
    ax.plot(along, rows["value"], style, color=shade, label=plain(label), linewidth=1.5, marker=marker, markersize=size)
    # An interval over seeds may pass what is possible.
    low = rows["ci_low"].clip(lower=0 if rows["value"].min() >= 0 else None)
    high = rows["ci_high"].clip(upper=1 if is_share(rows) else None)
    ax.fill_between(along, low, high, color=shade, alpha=0.14, linewidth=0)
    best = marked_row(rows) if mark and len(rows) > 1 and not is_exact(rows) else None
    if best is not None:
        ax.plot(best[x], best["value"], "*", color=shade, markersize=12, markeredgecolor="white", markeredgewidth=0.6)


def layer_family(ax: Axes, layers: list[pd.DataFrame], label: str, style: str) -> None:
    """A thin line for each layer of a series in which none is chosen. The legend names the first and the last."""
    for at, (rows, shade) in enumerate(zip(layers, ramp(len(layers)), strict=True)):
        name = plain(f"{label}, {rows['layer'].iloc[0]}") if at in (0, len(layers) - 1) else None
        if rows["sigma"].isna().all():
            ax.axhline(rows["value"].iloc[0], color=shade, linestyle=":", linewidth=1, label=name)
        else:
            ax.plot(rows["sigma"], rows["value"], style, color=shade, linewidth=1, marker=".", markersize=3, label=name)


def compare(ax: Axes, table: pd.DataFrame, metric: str, title: str = "", mark: bool = True) -> None:
    """A finished panel of one metric, with a curve for each model, or for each input if there are both."""
    rows = table[table["metric"] == metric]
    has_both_inputs = rows["input"].nunique() > 1
    for (model, kind), line in rows.groupby(["model", "input"], sort=False):
        label = f"{kind} input" if has_both_inputs else legend_name(model)
        if has_both_inputs and kind == "noisy":
            curve(ax, line, label, ORANGE, "--", mark=mark)
        else:
            curve(ax, line, label, style="--" if is_exact(line) else "-", mark=mark)
    finish(ax, axis_label(rows), title)


def heat_map(ax: Axes, rows: pd.DataFrame, by: str = "layer", across: str = "sigma") -> None:
    """One series, with a line for each of `by` and a column for each of `across`: sigma, layer or step.

    The frame is around the cell that validation chose.
    """
    rows = rows.fillna({"sigma": 0.0})  # a plain encoder has one column
    lines = _in_order(rows, by)
    grid = rows.pivot(index=by, columns=across, values="value").loc[lines, _in_order(rows, across)]
    image = ax.imshow(grid, aspect="auto", cmap="viridis_r" if lower_is_better(rows) else "viridis")
    ax.grid(False)
    ax.set_xticks(range(grid.shape[1]), [_tick(across, each) for each in grid.columns], fontsize=8)
    ax.set_yticks(range(len(lines)), [_tick(by, each) for each in lines], fontsize=8)
    ax.set(xlabel=_axis_name(across, grid.shape[1]), ylabel=_axis_name(by, len(lines)))
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if not np.isnan(value):
            _, green, _, _ = image.cmap(image.norm(value))
            ink = "black" if green > 0.62 else "white"
            text = f"{value:.3f}" if is_share(rows) else f"{value:#.3g}"
            ax.text(column, row, text, ha="center", va="center", fontsize=7, color=ink, in_layout=False)
    best = best_row(rows)
    if best is not None:
        corner = (grid.columns.get_loc(best[across]) - 0.5, lines.index(best[by]) - 0.5)
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=RED, linewidth=2))
    ax.figure.colorbar(image, ax=ax, label=wrapped_label(axis_label(rows)), aspect=40)


def _in_order(rows: pd.DataFrame, column: str) -> list[Any]:
    """Layers are stored in forward order."""
    found = list(rows[column].unique())
    return found if column == "layer" else sorted(found)


def _tick(column: str, value: Any) -> str:
    if column == "sigma":
        return f"{value:.3g}" if value else "none"
    return plain(value)


def _axis_name(column: str, count: int) -> str:
    if column == "layer":
        return "Layer, from input to output" if count > 5 else "Layer"
    return SIGMA if column == "sigma" else "Training step"


def tested_on(table: pd.DataFrame) -> str:
    """The end of a caption."""
    counts = sorted(table.loc[table["split"] == "test", "n"].dropna().unique())
    sentences = ["Bands are 95% intervals."]
    if counts:
        sentences.insert(0, f"{' or '.join(f'{int(count):,}' for count in counts)} test samples.")
    on_curves = table[table["n"].notna() & table["sigma"].notna()]
    choosing = on_curves.dropna(subset="validation").drop_duplicates("chosen_on")
    marks = []
    if len(choosing):
        sources = [choosing_samples(row) for _, row in choosing.iterrows()]
        marks.append(f"the level chosen on {' or '.join(sources)}")
    if (on_curves["validation"].isna() & on_curves["chosen_on"].isna()).any():
        marks.append("the best value")
    if marks:
        sentences.append(f"A star marks {', or else '.join(marks)}.")
    return " ".join(sentences)
