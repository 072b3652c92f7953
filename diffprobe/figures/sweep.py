"""The plots of any results table: curves over sigma, and a map over layers and sigma."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diffprobe.evaluation.summary import LOWER_IS_BETTER, best_layer, best_row, series
from diffprobe.figures.style import LABELS, PALETTE, SIGMA, colour, curve, finish, panels, plain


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


def _caption(table: pd.DataFrame) -> str:
    counts = table.loc[table["metric"] != "icr", "n"].dropna()
    tested = f", {counts.max():,} test samples" if len(counts) else ""
    return f"{', '.join(table['dataset'].unique())}{tested}. Bands are 95% intervals; a star marks the best level."


def curves(table: pd.DataFrame) -> Figure:
    """A panel for each metric, with each series at its best layer."""
    metrics = list(table.loc[table["sigma"].notna(), "metric"].unique())
    columns = min(len(metrics), 3)
    figure, axes = panels(
        -(-len(metrics) // columns), columns, _caption(table[table["metric"].isin(metrics)]), (4.6, 3.6)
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
        if metric == "csnr" and rows["value"].max() > 20 * rows["value"].min() > 0:
            ax.set_yscale("log")
        finish(ax, metric)
    for ax in axes[len(metrics) :]:
        ax.remove()
    return figure


def layer_map(rows: pd.DataFrame) -> Figure:
    """One series as a heat map. The frame is around the cell that validation chose."""
    first, best, layers = rows.iloc[0], best_row(rows), list(rows["layer"].unique())
    grid = rows.pivot(index="layer", columns="sigma", values="value").loc[layers]
    caption = f"{first['model']} on {first['dataset']}, {first['input']} input, {first['n']:,} samples."
    if best is not None:
        caption += f" Framed, chosen on training data: {best['value']:.3f} [{best['ci_low']:.3f}, {best['ci_high']:.3f}]."
    figure, (ax,) = panels(1, 1, caption, (3.2 + 0.55 * grid.shape[1], 1.4 + 0.21 * len(layers)))
    image = ax.imshow(
        grid, aspect="auto", cmap="viridis_r" if first["metric"] in LOWER_IS_BETTER else "viridis"
    )
    ax.grid(False)
    ax.set_xticks(range(grid.shape[1]), [f"{sigma:.3g}" for sigma in grid.columns], fontsize=8)
    ax.set_yticks(range(len(layers)), map(plain, layers), fontsize=8)
    ax.set(xlabel=SIGMA, ylabel="Layer, from input to output")
    for row, values in enumerate(grid.to_numpy()):
        for column, value in enumerate(values):
            light = image.cmap(image.norm(value))[1] > 0.62
            ax.text(
                column,
                row,
                f"{value:.3g}" * bool(pd.notna(value)),
                ha="center",
                va="center",
                fontsize=7,
                color="black" if light else "white",
            )
    if best is not None:
        corner = grid.columns.get_loc(best["sigma"]) - 0.5, layers.index(best["layer"]) - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="#D00000", linewidth=2))
    figure.colorbar(image, label=LABELS.get(first["metric"], first["metric"]), aspect=40)
    return figure
