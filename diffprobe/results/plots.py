"""The plots of any results table: curves over sigma, maps over layers and sigma, and the course of training."""

import math
import textwrap
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from diffprobe.files import file_name
from diffprobe.results.drawing import axis_label, curve, heat_map, is_exact, layer_family, tested_on
from diffprobe.results.seeds import over_seeds
from diffprobe.results.style import MORE_COLOURS, PALETTE, SIGMA, colour, finish, panels, plain, ramp, wrapped_label
from diffprobe.results.summary import choosing_samples, leading_curves, marked_row, reported_row
from diffprobe.results.table import (
    has_history,
    identity_columns,
    is_reference,
    latest,
    rows_like,
    series,
    variant_note,
    variant_suffix,
)

_PANELS_A_ROW = 3
_LETTERS_A_LINE = 56
_INCHES_A_LINE = 0.18
_MOST_STEPS_MAPPED = 16


def all_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: those of each model's last step, and those over training if a model has several steps."""
    figures = sweep_figures(latest(table))
    if has_history(table):
        figures["history"] = history(table)
        figures |= step_maps(table)
    return figures


def sweep_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: `curves`, and a `layers_*` map for each of a model's series that has several layers."""
    figures = {}
    if table["sigma"].notna().any():
        figures["curves"] = curves(table)
    measured = table[~is_reference(table)]
    for rows in series(measured):
        if rows["layer"].nunique() > 1:
            figures[f"layers_{_series_name(rows, measured)}"] = layer_map(rows, variant_note(rows, table))
    return figures


def _series_name(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    first = rows.iloc[0]
    name = f"{first['metric']}_{first['input']}{variant_suffix(rows, table)}"
    return name if first["model"] == table["model"].iloc[0] else f"{name}_{file_name(first['model'])}"


def overlay(table: pd.DataFrame) -> Figure | None:
    """Each model's mean over its seeds, on shared axes. None if no row has a level."""
    if not table["sigma"].notna().any():
        return None
    note = "Curves are means over the seeds, whose spread the bands include."
    return curves(over_seeds(table), note, own_colours=False)


def curves(table: pd.DataFrame, note: str = "", own_colours: bool = True) -> Figure:
    """A panel for each metric, with each series at its chosen layer, or else at every layer.

    Without their `own_colours`, the models take the palette's in turn, which are the easiest to tell apart.
    """
    metrics = list(table.loc[table["sigma"].notna(), "metric"].unique())
    caption = f"{', '.join(table['dataset'].unique())}: {tested_on(table)} {note}".strip()
    figure, axes = _panels_in_rows(len(metrics), caption, (4.6, 3.6))
    shades: dict[tuple[str, str], Any] = {}
    if not own_colours:
        shades = {(model, ""): shade for model, shade in zip(table["model"].unique(), cycle(PALETTE + MORE_COLOURS))}
    for ax, metric in zip(axes, metrics, strict=True):
        _metric_panel(ax, table[table["metric"] == metric], shades)
    _put_legends_below(figure)
    return figure


def _panels_in_rows(count: int, caption: str, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / _PANELS_A_ROW)
    figure, axes = panels(rows, math.ceil(count / rows), caption, size)
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def _put_legends_below(figure: Figure) -> None:
    """Inside its panel, a legend would cover curves or have a level line through it. The figure grows to hold it."""
    most_lines = 0
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        wrapped = [textwrap.fill(label, _LETTERS_A_LINE) for label in labels]
        below_the_axis = ScaledTranslation(0, -0.5, figure.dpi_scale_trans)
        place = {"bbox_to_anchor": (0, 0), "bbox_transform": ax.transAxes + below_the_axis}
        ax.legend(handles, wrapped, fontsize=8, frameon=False, loc="upper left", **place)  # type: ignore[call-overload]
        most_lines = max(most_lines, sum(label.count("\n") + 1 for label in wrapped))
    rows = math.ceil(len(figure.axes) / _PANELS_A_ROW)
    figure.set_figheight(figure.get_figheight() + rows * most_lines * _INCHES_A_LINE)


def _metric_panel(ax: Axes, table: pd.DataFrame, shades: dict[tuple[str, str], Any]) -> None:
    """`shades` remembers the colour of each model and variant from one panel to the next."""
    has_both_inputs = table["input"].nunique() > 1
    for rows in series(table):
        line, *others = leading_curves(rows)
        first = line.iloc[0]
        variant = variant_note(rows, table)
        words = [first["model"]]
        if has_both_inputs and pd.notna(first["sigma"]):
            words.append(first["input"])
        if rows["layer"].nunique() > 1 and not others:
            words.append(first["layer"])
        if variant:
            words.append(variant)
        is_dashed = is_exact(line) or (has_both_inputs and first["input"] == "noisy")
        if others:
            layer_family(ax, [line, *others], ", ".join(words), "--" if is_dashed else "-")
            continue
        shade = shades.setdefault((first["model"], variant), _free_colour(first["model"], list(shades.values())))
        curve(ax, line, ", ".join(words), shade, "--" if is_dashed else "-")
    finish(ax, axis_label(table))


def _free_colour(model: str, taken: list[Any]) -> Any:
    """The model's own colour, unless another curve has it."""
    for shade in (colour(model), *PALETTE, *MORE_COLOURS):
        if shade not in taken:
            return shade
    return colour(model)


def layer_map(rows: pd.DataFrame, variant: str = "") -> Figure:
    first = rows.iloc[0]
    facts = [f"{first['model']} on {first['dataset']}", f"{first['input']} input"]
    if variant:
        facts.append(variant)
    if not is_exact(rows):
        facts.append(f"{first['n']:,} samples")
    caption = f"{', '.join(facts)}."
    best = reported_row(rows)
    if best is not None:
        interval = f"[{best['ci_low']:.3f}, {best['ci_high']:.3f}]"
        caption += f" Framed: {best['value']:.3f} {interval}, chosen on {choosing_samples(best)}."
    size = _map_size(rows["layer"].nunique(), rows["sigma"].nunique())
    figure, (ax,) = panels(1, 1, caption, size)
    heat_map(ax, rows)
    return figure


def _map_size(lines: int, columns: int) -> tuple[float, float]:
    """The width and height in inches."""
    return 3.2 + 0.55 * columns, max(2.6, 1.4 + 0.21 * lines)


def history(table: pd.DataFrame) -> Figure:
    """A panel for each series over the training steps, at its last best layer, with a line for each level."""
    table = table[table["step"].notna()]
    groups = _series_over_steps(table)
    figure, axes = _panels_in_rows(len(groups), "Test values during training.", (4.6, 3.4))
    for ax, rows in zip(axes, groups, strict=True):
        _history_panel(ax, rows, table)
    return figure


def _series_over_steps(table: pd.DataFrame) -> list[pd.DataFrame]:
    """A run may be resumed on hardware with another precision."""
    same_series = [*identity_columns(table, without=("step", "sigma", "layer", "precision")), "revision"]
    return [rows for _, rows in table.groupby(same_series, dropna=False, sort=False)]


def _last_leading_cell(rows: pd.DataFrame) -> pd.Series:
    """At the last step: the chosen cell or, where nothing chooses, the first layer's peak."""
    line = leading_curves(rows[rows["step"] == rows["step"].max()])[0]
    marked = marked_row(line)
    return line.iloc[0] if marked is None else marked


def step_maps(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: each series' levels by step at its last best layer, and its layers by step at that level."""
    table = table[table["step"].notna() & ~is_reference(table)]
    figures = {}
    for rows in _series_over_steps(table):
        if rows["step"].nunique() < 2:
            continue
        last = _last_leading_cell(rows)
        for by, fixed in (("sigma", "layer"), ("layer", "sigma")):
            cells = rows_like(rows, last, [fixed]).drop_duplicates(["step", by], keep="last")
            if cells[by].nunique() > 1:
                figures[f"steps_{by}_{_series_name(rows, table)}"] = _step_map(
                    cells, by, fixed, variant_note(rows, table)
                )
    return figures


def _step_map(rows: pd.DataFrame, by: str, fixed: str, variant: str) -> Figure:
    steps = sorted(rows["step"].unique())
    shown = [
        steps[at] for at in np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS_MAPPED)).round().astype(int)
    ]
    first = rows.iloc[0]
    facts = [f"{first['model']} on {first['dataset']}", f"{first['input']} input", variant]
    if pd.notna(first[fixed]):
        facts.append(first["layer"] if fixed == "layer" else f"sigma {first['sigma']:.3g}")
    caption = f"{', '.join(filter(None, facts))}."
    if rows["validation"].notna().any():
        caption += f" Framed: the best of these cells on {choosing_samples(first)}."
    figure, (ax,) = panels(1, 1, caption, _map_size(rows[by].nunique(), len(shown)))
    heat_map(ax, rows[rows["step"].isin(shown)], by, across="step")
    return figure


def _history_panel(ax: Axes, rows: pd.DataFrame, table: pd.DataFrame) -> None:
    last = _last_leading_cell(rows)
    lines = list(rows_like(rows, last, ["layer"]).groupby("sigma", dropna=False))
    for (sigma, line), shade in zip(lines, ramp(len(lines)), strict=True):
        curve(ax, line, f"{sigma:.3g}", shade, x="step", mark=False)
    ax.set(xlabel="Training step", ylabel=wrapped_label(axis_label(rows)))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    notes = [last["layer"] if rows["layer"].nunique() > 1 else "", variant_note(rows, table)]
    if rows_like(table, last, ["metric"])["input"].nunique() > 1:
        notes.insert(0, f"{last['input']} input")
    if table["model"].nunique() > 1:
        notes.insert(0, last["model"])
    ax.set_title(plain(textwrap.fill(", ".join(filter(None, notes)), 48)), fontsize=10, loc="left")
    if len(lines) > 1:
        ax.legend(title=SIGMA, fontsize=7, title_fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
