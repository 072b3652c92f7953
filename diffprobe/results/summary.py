"""What a results table says: each curve's shape, and the cell that the validation score chooses."""

import math

import numpy as np
import pandas as pd

from diffprobe.errors import InputError
from diffprobe.metrics.base import NOTHING_CHOOSES
from diffprobe.results.shapes import Curve, describe_curve
from diffprobe.results.table import (
    IF_CHOSEN,
    REPLICATE_COLUMNS,
    SEARCHED,
    has_replicates,
    is_share,
    lower_is_better,
    series,
)

UNKNOWN_SHAPE = "unknown without bootstrap.npz"
_FLAT_WITHIN = 0.02
_MORE_SAMPLES = [1.5**power for power in range(1, 25)]
_CHOOSING_SAMPLES = {
    "validation": "validation samples",
    "unused training": "unused training samples",
    "test part": "a part of the test samples",
    "training": "training samples",
}
_CELL = ["sigma", "timestep", "value", "ci_low", "ci_high", "probe_c"]


def _sign(rows: pd.DataFrame) -> int:
    return -1 if lower_is_better(rows) else 1


def best_row(rows: pd.DataFrame) -> pd.Series | None:
    """The cell of a series that validation prefers. Nothing else has a say, so without validation: None."""
    if rows["validation"].isna().all():
        return None
    return rows.iloc[int(np.nanargmax(_sign(rows) * rows["validation"].to_numpy()))]


def is_choice(rows: pd.DataFrame) -> bool:
    """Whether a series has several cells, or one that a search chose among several."""
    return len(rows) > 1 or (SEARCHED in rows.columns and (rows[SEARCHED] > 1).any())


def reported_row(rows: pd.DataFrame) -> pd.Series | None:
    """The best cell of a series, with the value of the test samples that had no say in choosing it."""
    if not is_choice(rows):
        return rows.iloc[0]
    best = best_row(rows)
    if best is None or pd.isna(best[IF_CHOSEN["value"]]):
        return best
    return pd.Series(best.to_dict() | {name: best[column] for name, column in IF_CHOSEN.items()}, name=best.name)


def choosing_samples(row: pd.Series) -> str:
    """In words, which samples a row's validation comes from."""
    return _CHOOSING_SAMPLES.get(row["chosen_on"], "samples of the metric's own choice")


def marked_row(rows: pd.DataFrame) -> pd.Series | None:
    """The cell of a curve that validation prefers. Of a metric that never chooses, the peak, which only describes."""
    best = best_row(rows)
    if best is not None or (len(rows) > 1 and rows["chosen_on"].iloc[0] == NOTHING_CHOOSES):
        return best
    return rows.iloc[int(np.argmax(_sign(rows) * rows["value"].to_numpy()))]


def leading_curves(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The curve through the best cell of a series or, where nothing chooses, that of every layer."""
    curves = [curve for _, curve in rows.groupby("layer", dropna=False, sort=False)]
    best = best_row(rows)
    return curves if best is None else [curve for curve in curves if best.name in curve.index]


def can_compare(rows: pd.DataFrame) -> bool:
    return all(map(has_replicates, rows[["replicates"]].to_dict("records")))


def replicates_of(rows: pd.DataFrame, column: str = "replicates") -> np.ndarray:
    """(rows, R)."""
    if not all(isinstance(cell, np.ndarray) for cell in rows[column]):
        raise InputError(
            "bootstrap.npz is missing, or results.csv was edited, so nothing can be compared; measure again"
        )
    return np.stack(list(rows[column]))


def curve_of(rows: pd.DataFrame, held_out: bool = False, times: float = 1) -> Curve:
    """The shape of one layer's curve; of its negative where lower is better. Flat is within 2 points, or 2%.

    With `times`, it is the shape that the same values would have from that many times as many samples.
    """
    values = rows["validation" if held_out else "value"].to_numpy()
    replicates = replicates_of(rows, "validation_replicates" if held_out else "replicates") / math.sqrt(times)
    scale = 1 if is_share(rows) else np.abs(values).max()
    count = rows["validation_n" if held_out else "n"].min()
    # The rule of three: two levels that agree on all of n samples may still differ on 3 in n.
    resolution = 3 / (times * count) if is_share(rows) and pd.notna(count) else 0.0
    return describe_curve(_sign(rows) * values, _sign(rows) * replicates, _FLAT_WITHIN * scale, resolution)


def samples_to_settle(rows: pd.DataFrame) -> tuple[int, str] | None:
    """For an inconclusive curve: about how many samples would give its present values a shape, and which."""
    if rows["n"].isna().any():
        return None
    for times in _MORE_SAMPLES:
        shape = curve_of(rows, times=times).shape
        if shape != "inconclusive":
            return int(float(f"{times * rows['n'].min():.2g}")), shape
    return None


def peak_columns(rows: pd.DataFrame, curve: Curve) -> dict[str, float]:
    """The level of a curve's peak, and the range that holds it."""
    sigmas = rows["sigma"].tolist()
    return {"peak_sigma": sigmas[curve.peak], "peak_from": sigmas[curve.first], "peak_to": sigmas[curve.last]}


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each leading curve: its chosen cell (else its peak), its shape, and the range that holds its peak."""
    lines = []
    for rows in series(table):
        chosen = reported_row(rows)
        for curve in leading_curves(rows):
            row = marked_row(curve) if chosen is None else chosen
            line = curve.iloc[0].to_dict() | dict.fromkeys(_CELL, np.nan) if row is None else row.to_dict()
            lines.append(line | _shape_columns(curve))
    return pd.DataFrame(lines).drop(columns=[*REPLICATE_COLUMNS, *IF_CHOSEN.values()], errors="ignore")


def _shape_columns(rows: pd.DataFrame) -> dict[str, object]:
    if len(rows) < 2:
        return {}
    if not can_compare(rows):
        return {"shape": UNKNOWN_SHAPE}
    curve = curve_of(rows)
    return {"shape": curve.shape, **peak_columns(rows, curve)}
