"""A results table as text for the terminal."""

import pandas as pd

from diffprobe.results.summary import best_layer, best_row, curve_of, marked_row, peak_columns
from diffprobe.results.table import lower_is_better, series, variant_note


def as_text(table: pd.DataFrame) -> str:
    """A grid of levels for each model, at its best layers, then a line for each series."""
    blocks = []
    for model, rows in table.dropna(subset="sigma").groupby("model", sort=False):
        blocks.append(f"{model}\n{_grid(rows)}\n")
    blocks.append("Best level (*), chosen on held-out training data; test value with its 95% interval:")
    blocks += [_sentence(best_layer(rows), table) for rows in series(table)]
    return "\n".join(blocks)


def _title(curve: pd.DataFrame, table: pd.DataFrame) -> str:
    first = curve.iloc[0]
    notes = [note for note in (first["input"], variant_note(curve, table)) if pd.notna(note) and note]
    return f"{first['metric']} ({', '.join(notes)})" if notes else first["metric"]


def _grid(table: pd.DataFrame) -> str:
    """A line for each level, and a column for each series of one model."""
    columns = {}
    timesteps = table.groupby("sigma")["timestep"].first().dropna()
    if len(timesteps):
        columns["t"] = timesteps.map("{:.4g}".format)
    for curve in map(best_layer, series(table)):
        best = best_row(curve)
        cells = {}
        for row in curve.itertuples():
            is_best = best is not None and row.sigma == best["sigma"]
            cells[row.sigma] = f"{row.value:#.4g}{'*' if is_best else ' '}"
        columns[_title(curve, table)] = pd.Series(cells)
    grid = pd.DataFrame(columns).sort_index().fillna("").reset_index(names="sigma")
    return grid.to_string(index=False, formatters={"sigma": "{:.4g}".format})


def _sentence(curve: pd.DataFrame, table: pd.DataFrame) -> str:
    row = marked_row(curve)
    text = f"  {row['model']}, {_title(curve, table)}: {row['value']:.4g} [{row['ci_low']:.4g}, {row['ci_high']:.4g}]"
    if pd.notna(row["sigma"]):
        text += f" at sigma {row['sigma']:.4g}"
    if pd.notna(row["timestep"]):
        text += f" (t={row['timestep']:.4g})"
    if pd.notna(row["layer"]):
        text += f", {row['layer']}"
    if len(curve) > 1:
        found = curve_of(curve)
        peak = peak_columns(curve, found)
        best = "minimum" if lower_is_better(curve) else "peak"
        text += f"\n    {found.shape}; {best} between sigma {peak['peak_from']:.4g} and {peak['peak_to']:.4g}"
    return text
