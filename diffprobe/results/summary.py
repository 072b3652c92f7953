"""What a results table says: each curve's shape, and the best cell by held-out training data."""

import numpy as np
import pandas as pd

from diffprobe.results.shapes import Curve, describe_curve
from diffprobe.results.table import REPLICATE_COLUMNS, is_share, lower_is_better, series

_FLAT_WITHIN = 0.02


def _sign(rows: pd.DataFrame) -> int:
    return -1 if lower_is_better(rows) else 1


def best_row(rows: pd.DataFrame) -> pd.Series | None:
    """The cell of a series that validation prefers. The test split has no say, so without validation: None."""
    if rows["validation"].isna().all():
        return None
    return rows.iloc[int(np.nanargmax(_sign(rows) * rows["validation"].to_numpy()))]


def marked_row(rows: pd.DataFrame) -> pd.Series:
    """The cell of a curve that validation prefers, or else its peak, which only describes it."""
    best = best_row(rows)
    return rows.iloc[int(np.argmax(_sign(rows) * rows["value"].to_numpy()))] if best is None else best


def best_layer(rows: pd.DataFrame) -> pd.DataFrame:
    """The curve through the best cell of a series; without validation, that of the first layer."""
    best = best_row(rows)
    layer = rows["layer"].iloc[0] if best is None else best["layer"]
    return rows if pd.isna(layer) else rows[rows["layer"] == layer]


def curve_of(rows: pd.DataFrame, held_out: bool = False) -> Curve:
    """The shape of one layer's curve; of its negative where lower is better. Flat is within 2 points, or 2%."""
    values = rows["validation" if held_out else "value"].to_numpy()
    replicates = np.stack(list(rows["validation_replicates" if held_out else "replicates"]))
    scale = 1 if is_share(rows) else np.abs(values).max()
    return describe_curve(_sign(rows) * values, _sign(rows) * replicates, _FLAT_WITHIN * scale)


def peak_columns(rows: pd.DataFrame, curve: Curve) -> dict[str, float]:
    """The level of a curve's peak, and the range that holds it."""
    sigmas = rows["sigma"].tolist()
    return {"peak_sigma": sigmas[curve.peak], "peak_from": sigmas[curve.first], "peak_to": sigmas[curve.last]}


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each series: its chosen cell (else its peak), its shape, and the range that holds its peak."""
    lines = []
    for rows in map(best_layer, series(table)):
        line = marked_row(rows).drop(REPLICATE_COLUMNS).to_dict()
        if len(rows) > 1:
            curve = curve_of(rows)
            line |= {"shape": curve.shape, **peak_columns(rows, curve)}
        lines.append(line)
    return pd.DataFrame(lines)
