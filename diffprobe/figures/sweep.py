"""The plots of any results table: curves over sigma, and a map over layers and sigma."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diffprobe.evaluation.summary import LOWER_IS_BETTER, best_layer, best_row, series
from diffprobe.figures.style import LABELS, PALETTE, SIGMA, colour, curve, finish, panels, plain, ramp, tested_on


def sweep_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: `curves`, and a `layers_*` map for each of a model's series that has several layers."""
    figures = {}
    if table["sigma"].notna().any():
        figures["curves"] = curves(table)
    for rows in series(table):
        first = rows.iloc[0]
        if rows["layer"].nunique() > 1 and not first["model"].startswith("baseline/"):
            figures[f"layers_{first['metric']}_{first['input']}"] = layer_map(rows)
    return figures


def curves(table: pd.DataFrame) -> Figure:
    """A panel for each metric, with each series at its best layer."""
    metrics = list(table.loc[table["sigma"].notna(), "metric"].unique())
    columns = min(len(metrics), 3)
    figure, axes = panels(
        -(-len(metrics) // columns), columns, f"{', '.join(table['dataset'].unique())}: {tested_on(table)}", (4.6, 3.6)
    )
    shades: dict[str, str] = {}
    for model in table["model"].unique():
        free = [shade for shade in (colour(model), *PALETTE) if shade not in shades.values() or "/" in model]
        shades[model] = next(iter(free), colour(model))
    for ax, metric in zip(axes, metrics, strict=False):
        rows = table[table["metric"] == metric]
        for line in map(best_layer, series(rows)):
            first = line.iloc[0]
            notes = [first["input"]] * (rows["input"].nunique() > 1 and pd.notna(first["sigma"]))
            notes += [first["layer"]] * (rows.loc[rows["model"] == first["model"], "layer"].nunique() > 1)
            dashed = first["input"] == "noisy" and rows["input"].nunique() > 1
            label = ", ".join([first["model"], *notes])
            curve(ax, line, label, shades[first["model"]], "--" if dashed or pd.isna(first["n"]) else "-")
        finish(ax, metric)
    for ax in axes[len(metrics) :]:
        ax.remove()
    return figure


def layer_map(rows: pd.DataFrame) -> Figure:
    first, best = rows.iloc[0], best_row(rows)
    caption = f"{first['model']} on {first['dataset']}, {first['input']} input, {first['n']:,} samples."
    if best is not None:
        interval = f"[{best['ci_low']:.3f}, {best['ci_high']:.3f}]"
        caption += f" Framed, chosen on training data: {best['value']:.3f} {interval}."
    size = 3.2 + 0.55 * rows["sigma"].nunique(), 1.4 + 0.21 * rows["layer"].nunique()
    figure, (ax,) = panels(1, 1, caption, size)
    heat_map(ax, rows)
    return figure


def heat_map(ax: Axes, rows: pd.DataFrame) -> None:
    """One series over layers and levels. The frame is around the cell that validation chose."""
    metric, layers = rows["metric"].iloc[0], list(rows["layer"].unique())
    grid = rows.pivot(index="layer", columns="sigma", values="value").loc[layers]
    image = ax.imshow(grid, aspect="auto", cmap="viridis_r" if metric in LOWER_IS_BETTER else "viridis")
    ax.grid(False)
    ax.set_xticks(range(grid.shape[1]), [f"{sigma:.3g}" for sigma in grid.columns], fontsize=8)
    ax.set_yticks(range(len(layers)), [plain(layer) for layer in layers], fontsize=8)
    ax.set(xlabel=SIGMA, ylabel="Layer, from input to output")
    for (row, column), value in np.ndenumerate(grid.to_numpy()):
        if not np.isnan(value):
            ink = "black" if image.cmap(image.norm(value))[1] > 0.62 else "white"
            ax.text(column, row, f"{value:#.3g}", ha="center", va="center", fontsize=7, color=ink)
    if (best := best_row(rows)) is not None:
        corner = grid.columns.get_loc(best["sigma"]) - 0.5, layers.index(best["layer"]) - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="#D00000", linewidth=2))
    ax.figure.colorbar(image, ax=ax, label=LABELS.get(metric, metric), aspect=40)


def history(table: pd.DataFrame) -> Figure:
    """Each metric over training steps, with a line for each level."""
    table = table[table["step"].notna()]
    metrics = list(table["metric"].unique())
    figure, axes = panels(1, len(metrics), "Test values during training.", (4.6, 3.4))
    for ax, metric in zip(axes, metrics, strict=True):
        rows = table[table["metric"] == metric]
        rows = rows[(rows["input"] == rows["input"].iloc[0]) | rows["input"].isna()]
        layer = best_layer(rows[rows["step"] == rows["step"].max()])["layer"].iloc[0]
        lines = list(rows[(rows["layer"] == layer) | rows["layer"].isna()].groupby("sigma", dropna=False))
        for (sigma, line), shade in zip(lines, ramp(len(lines)), strict=True):
            curve(ax, line, f"{sigma:.3g}", shade, x="step", mark=False)
        ax.set(xlabel="Training step", ylabel=LABELS.get(metric, metric))
        if len(lines) > 1:
            ax.legend(title=SIGMA, fontsize=7, title_fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
