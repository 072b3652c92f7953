"""A results table as text for the terminal."""

import pandas as pd

from diffprobe.errors import listed
from diffprobe.results.summary import (
    UNKNOWN_SHAPE,
    best_row,
    can_compare,
    choosing_samples,
    curve_of,
    is_choice,
    leading_curves,
    peak_columns,
    reported_row,
    samples_to_settle,
)
from diffprobe.results.table import (
    IF_CHOSEN,
    SEARCHED,
    has_history,
    is_part,
    latest,
    lower_is_better,
    series,
    variant_note,
)


def as_text(table: pd.DataFrame) -> str:
    """For each model's last step: a grid of levels at its chosen layers, then a few lines for each series."""
    blocks = [f"{_steps(table)}\n"] if has_history(table) else []
    table = latest(table)
    for model, rows in table.dropna(subset="sigma").groupby("model", sort=False):
        if grid := _grid(rows):
            blocks.append(f"{model}\n{grid}\n")
    blocks.append("Values with their 95% intervals; * marks a chosen level:")
    blocks += ["\n    ".join(_sentences(rows, table)) for rows in series(table)]
    return "\n".join(blocks)


def _steps(table: pd.DataFrame) -> str:
    """A line for the chosen cell of each series at each step."""
    lines = ["Each step's chosen cell:"]
    for rows in series(table.dropna(subset="step").sort_values(["model", "step"], kind="stable")):
        row = reported_row(rows)
        if row is not None:
            lines.append(f"  {row['model']}, {_title(rows, table)}, step {row['step']}: {_value(row)}")
    return "\n".join(lines)


def _value(row: pd.Series) -> str:
    return f"{row['value']:.4g} [{row['ci_low']:.4g}, {row['ci_high']:.4g}]{_place(row)}"


def _title(curve: pd.DataFrame, table: pd.DataFrame) -> str:
    first = curve.iloc[0]
    notes = [note for note in (first["input"], variant_note(curve, table)) if pd.notna(note) and note]
    return f"{first['metric']} ({', '.join(notes)})" if notes else first["metric"]


def _grid(table: pd.DataFrame) -> str:
    """A line for each level, and a column for each series of one model that has one leading curve."""
    columns = {}
    timesteps = table.groupby("sigma")["timestep"].first().dropna()
    if len(timesteps):
        columns["t"] = timesteps.map("{:.4g}".format)
    curves = [leading[0] for leading in map(leading_curves, series(table)) if len(leading) == 1]
    if not curves:
        return ""
    for curve in curves:
        best = best_row(curve) if len(curve) > 1 else None
        cells = {}
        for row in curve.itertuples():
            is_best = best is not None and row.sigma == best["sigma"]
            cells[row.sigma] = f"{row.value:#.4g}{'*' if is_best else ' '}"
        columns[_title(curve, table)] = pd.Series(cells)
    grid = pd.DataFrame(columns).sort_index().fillna("").reset_index(names="sigma")
    return grid.to_string(index=False, formatters={"sigma": "{:.4g}".format})


def _sentences(rows: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    start = f"  {rows['model'].iloc[0]}, {_title(rows, table)}:"
    row = reported_row(rows)
    if row is None:
        lines = [f"{start} from {rows['value'].min():.4g} to {rows['value'].max():.4g}; no score chooses among these"]
    else:
        lines = [f"{start} {_value(row)}"]
        if is_choice(rows):
            lines.append(_choice(row))
        if pd.notna(row["note"]):
            lines.append(row["note"])
        lines += _parts(row)
    curve, *others = leading_curves(rows)
    if len(curve) > 1 and not others:
        lines.append(_shape(curve))
    return lines


def _parts(row: pd.Series) -> list[str]:
    """A line for each kind of part, such as each class's IoU."""
    by_kind: dict[str, list[str]] = {}
    for column, value in row.items():
        if is_part(column) and pd.notna(value):
            kind, _, name = column.partition("/")
            by_kind.setdefault(kind, []).append(f"{name} {value:.3f}")
    return [f"{kind}: {listed(texts)}" for kind, texts in by_kind.items()]


def _place(row: pd.Series) -> str:
    text = ""
    if pd.notna(row["sigma"]):
        text += f" at sigma {row['sigma']:.4g}"
    if pd.notna(row["timestep"]):
        text += f" (t={row['timestep']:.4g})"
    if pd.notna(row["layer"]):
        text += f", {row['layer']}"
    return text


def _choice(row: pd.Series) -> str:
    text = f"chosen by {row['validation']:.4g} on {choosing_samples(row)}"
    if pd.notna(row.get(SEARCHED)):
        text = f"chosen among {row[SEARCHED]:,} cells, with {row['validation']:.4g} on {choosing_samples(row)}"
    if pd.notna(row["validation_n"]):
        text += f" ({row['validation_n']:,})"
    if pd.notna(row[IF_CHOSEN["n"]]):
        text += f", and reported on the other {row['n']:,}"
    return text


def _shape(curve: pd.DataFrame) -> str:
    if not can_compare(curve):
        return f"its shape is {UNKNOWN_SHAPE}"
    found = curve_of(curve)
    peak = peak_columns(curve, found)
    best = "minimum" if lower_is_better(curve) else "peak"
    place = f"between sigma {peak['peak_from']:.4g} and {peak['peak_to']:.4g}"
    if found.first == found.last:
        place = f"at sigma {peak['peak_sigma']:.4g}"
    text = f"{found.shape}; {best} {place}"
    return f"{text}. {_what_would_settle(curve)}" if found.shape == "inconclusive" else text


def _what_would_settle(curve: pd.DataFrame) -> str:
    settled = samples_to_settle(curve)
    if settled is None:
        return "It has a dip, so more samples would not give it a simple shape."
    count, shape = settled
    kind = "training" if curve["split"].iloc[0] == "train" else curve["split"].iloc[0]
    return f"If the values held, about {count:,} {kind} samples would show it to be {shape}."
