"""The plots of any results table: curves over sigma, maps over layers and sigma, and the course of training."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diffprobe.files import file_name
from diffprobe.results.drawing import axis_label, curve, heat_map, is_exact, layer_family, tested_on
from diffprobe.results.style import PALETTE, SIGMA, colour, finish, panels, plain, ramp
from diffprobe.results.summary import choosing_samples, leading_curves, reported_row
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
_MOST_ENTRIES_INSIDE = 4
_INCHES_AN_ENTRY = 0.18


def all_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: those of each model's last step, and `history` if a model has several steps."""
    figures = sweep_figures(latest(table))
    if has_history(table):
        figures["history"] = history(table)
    return figures


def sweep_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """By file name: `curves`, and a `layers_*` map for each of a model's series that has several layers."""
    figures = {}
    if table["sigma"].notna().any():
        figures["curves"] = curves(table)
    measured = table[~is_reference(table)]
    for rows in series(measured):
        if rows["layer"].nunique() > 1:
            first = rows.iloc[0]
            name = f"layers_{first['metric']}_{first['input']}{variant_suffix(rows, table)}"
            if first["model"] != measured["model"].iloc[0]:
                name += f"_{file_name(first['model'])}"
            figures[name] = layer_map(rows, variant_note(rows, table))
    return figures


def curves(table: pd.DataFrame) -> Figure:
    """A panel for each metric, with each series at its chosen layer, or else at every layer."""
    metrics = list(table.loc[table["sigma"].notna(), "metric"].unique())
    caption = f"{', '.join(table['dataset'].unique())}: {tested_on(table)}"
    figure, axes = _panels_in_rows(len(metrics), caption, (4.6, 3.6))
    shades: dict[tuple[str, str], str] = {}
    for ax, metric in zip(axes, metrics, strict=True):
        _metric_panel(ax, table[table["metric"] == metric], shades)
    _move_long_legends(figure)
    return figure


def _panels_in_rows(count: int, caption: str, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / _PANELS_A_ROW)
    figure, axes = panels(rows, math.ceil(count / rows), caption, size)
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def _move_long_legends(figure: Figure) -> None:
    """A long legend would cover the curves. It goes below its panel, and the figure grows by its height."""
    longest = 0
    for ax in figure.axes:
        entries = len(ax.get_legend_handles_labels()[0])
        if entries > _MOST_ENTRIES_INSIDE:
            ax.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(0, -0.2))
            longest = max(longest, entries)
    rows = math.ceil(len(figure.axes) / _PANELS_A_ROW)
    figure.set_figheight(figure.get_figheight() + rows * longest * _INCHES_AN_ENTRY)


def _metric_panel(ax: Axes, table: pd.DataFrame, shades: dict[tuple[str, str], str]) -> None:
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


def _free_colour(model: str, taken: list[str]) -> str:
    """The model's own colour, unless another curve has it."""
    for shade in (colour(model), *PALETTE):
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
    size = (3.2 + 0.55 * rows["sigma"].nunique(), 1.4 + 0.21 * rows["layer"].nunique())
    figure, (ax,) = panels(1, 1, caption, size)
    heat_map(ax, rows)
    return figure


def history(table: pd.DataFrame) -> Figure:
    """A panel for each series over the training steps, at its last best layer, with a line for each level."""
    table = table[table["step"].notna()]
    # A run may be resumed on hardware with another precision.
    same_series = [*identity_columns(table, without=("step", "sigma", "layer", "precision")), "revision"]
    groups = [rows for _, rows in table.groupby(same_series, dropna=False, sort=False)]
    figure, axes = _panels_in_rows(len(groups), "Test values during training.", (4.6, 3.4))
    for ax, rows in zip(axes, groups, strict=True):
        _history_panel(ax, rows, table)
    return figure


def _history_panel(ax: Axes, rows: pd.DataFrame, table: pd.DataFrame) -> None:
    last = leading_curves(rows[rows["step"] == rows["step"].max()])[0].iloc[0]
    lines = list(rows_like(rows, last, ["layer"]).groupby("sigma", dropna=False))
    for (sigma, line), shade in zip(lines, ramp(len(lines)), strict=True):
        curve(ax, line, f"{sigma:.3g}", shade, x="step", mark=False)
    ax.set(xlabel="Training step", ylabel=plain(axis_label(rows)))
    notes = [last["layer"] if rows["layer"].nunique() > 1 else "", variant_note(rows, table)]
    if rows_like(table, last, ["metric"])["input"].nunique() > 1:
        notes.insert(0, f"{last['input']} input")
    if table["model"].nunique() > 1:
        notes.insert(0, last["model"])
    ax.set_title(plain(", ".join(filter(None, notes))), fontsize=10, loc="left")
    if len(lines) > 1:
        ax.legend(title=SIGMA, fontsize=7, title_fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
