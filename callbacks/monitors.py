"""Rows of the results table as scalars, for Lightning's monitors and for the loggers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from diffprobe.metrics import CellMetric
from diffprobe.results.shapes import SHAPES
from diffprobe.results.summary import best_row, curve_of, leading_curves, marked_row, peak_columns
from diffprobe.results.table import as_table, lower_is_better, series, variant_suffix
from diffprobe.sweeps.sweep import Sweep


@dataclass
class Scalars:
    """`monitored` values come from the samples that choose. Those that are only `shown` must not choose anything."""

    monitored: dict[str, float] = field(default_factory=dict)
    shown: dict[str, float] = field(default_factory=dict)


class ScalarNames:
    """Names each series of a run: by its metric, then `_noisy`, then what sets it apart from that metric's first."""

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        jobs = [sweep.main for sweep in sweeps]
        self._planned = as_table(planned.columns for job in jobs for planned in job.planned.values())
        metrics = [metric for job in jobs for metric in job.metrics]
        self._unable_to_choose = {
            metric.name for job in jobs for metric in job.metrics if not metric.can_choose(job.context)
        }
        self._with_one_input = {metric.name for metric in metrics if isinstance(metric, CellMetric) and metric.input}

    def monitored(self) -> dict[str, str | None]:
        """The scalars that may be monitored, each with min or max if it has a better direction."""
        modes: dict[str, str | None] = {}
        for rows in series(self._planned):
            name = self.of(rows)
            if rows["metric"].iloc[0] in self._unable_to_choose:
                continue
            if rows["input"].isna().all():
                modes[name] = "min" if lower_is_better(rows) else None  # novelty may be sought or shunned
                continue
            modes[f"{name}/best"] = "min" if lower_is_better(rows) else "max"
            if rows["sigma"].notna().all():
                modes |= dict.fromkeys(f"{name}/{key}" for key in ("peak_sigma", "peak_from", "peak_to", *SHAPES))
        return modes

    def of(self, rows: pd.DataFrame) -> str:
        name = rows["metric"].iloc[0]
        if rows["input"].iloc[0] == "noisy" and name not in self._with_one_input:
            name += "_noisy"
        return name + variant_suffix(rows, self._planned)


def scalars(table: pd.DataFrame, names: ScalarNames) -> Scalars:
    """For the rows that one model has just got."""
    found = Scalars()
    for rows in series(table):
        name = names.of(rows)
        has_validation = rows["validation"].notna().any()
        if rows["input"].isna().all():  # a number of the whole model
            if has_validation:
                found.monitored[name] = rows["validation"].iloc[0]
            else:
                found.shown[name] = rows["value"].iloc[0]
            continue
        found.shown |= _cell_values(name, rows)
        summary = {f"{name}/{key}": value for key, value in _curve_summary(rows).items()}
        if has_validation:
            found.monitored |= summary
        else:
            found.shown |= summary
    return found


def _cell_values(name: str, rows: pd.DataFrame) -> dict[str, float]:
    has_several_layers = rows["layer"].nunique() > 1
    values = {}
    for row in rows.itertuples():
        parts = [name, row.layer] if has_several_layers else [name]
        if pd.notna(row.sigma):
            parts.append(f"sigma={row.sigma:.4g}")
        values["/".join(parts)] = row.value
    return values


def _curve_summary(rows: pd.DataFrame) -> dict[str, float]:
    """From the validation values if the metric has any. Else from the test values, if they form one curve."""
    best = best_row(rows)
    line, *others = leading_curves(rows)
    marked = marked_row(line)
    if others or marked is None:
        return {}
    curve = curve_of(line, held_out=best is not None)
    summary = {"best": marked["value"] if best is None else best["validation"]}
    if line["sigma"].notna().all():
        summary |= peak_columns(line, curve)
        summary |= {shape: float(curve.shape == shape) for shape in SHAPES}
    return summary
