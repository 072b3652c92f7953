"""What a results table says: each curve's shape, and the best cell by held-out training data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from diffprobe.metrics.curves import Curve, describe_curve
from diffprobe.metrics.uncertainty import Z95

LOWER_IS_BETTER = ("icr", "swd")
SERIES = ["model", "dataset", "subset_size", "seed", "input", "metric"]


def latest(table: pd.DataFrame) -> pd.DataFrame:
    """Each series at its last training step."""
    step = table["step"].fillna(-1)
    return table[step == step.groupby([table[name] for name in SERIES], dropna=False).transform("max")]


def series(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The rows of one metric of one model, over levels and layers."""
    for _, rows in table.groupby([*SERIES, "step"], dropna=False, sort=False):
        yield rows.sort_values("sigma", kind="stable")


def best_row(rows: pd.DataFrame) -> pd.Series | None:
    """The cell of a series that validation prefers. The test split has no say, so without validation: None."""
    if rows["validation"].isna().all():
        return None
    scores = rows["validation"].to_numpy() * (-1 if rows["metric"].iloc[0] in LOWER_IS_BETTER else 1)
    return rows.iloc[int(np.nanargmax(scores))]


def best_layer(rows: pd.DataFrame) -> pd.DataFrame:
    """The curve through the best cell; without validation, that of the first layer."""
    best = best_row(rows)
    layer = (rows.iloc[0] if best is None else best)["layer"]
    return rows if pd.isna(layer) else rows[rows["layer"] == layer]


def curve_of(rows: pd.DataFrame, held_out: bool = False) -> Curve:
    """The shape of one layer's curve; of its negative where lower is better. Flat is within 2 points, or 2%."""
    metric = rows["metric"].iloc[0]
    sign = -1 if metric in LOWER_IS_BETTER else 1
    values = rows["validation" if held_out else "value"].to_numpy()
    replicates = np.stack(list(rows["validation_replicates" if held_out else "replicates"]))
    return describe_curve(sign * values, sign * replicates, 0.02 * (1 if "accuracy" in metric else abs(values).max()))


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each series: its chosen cell (else its peak), its shape, and the range that holds its peak."""
    lines = []
    for rows in series(table):
        rows = best_layer(rows)
        curve, best = curve_of(rows), best_row(rows)
        chosen = rows.iloc[curve.peak] if best is None else best
        low, high = rows["sigma"].iloc[[curve.first, curve.last]]
        extent = {"shape": curve.shape, "peak_sigma": rows["sigma"].iloc[curve.peak], "peak_from": low, "peak_to": high}
        lines.append(chosen.filter(regex="^(?!.*replicates)").to_dict() | (extent if len(rows) > 1 else {}))
    return pd.DataFrame(lines)


def _sentence(line: pd.Series) -> str:
    text = f"{line['model']}, {line['metric']}" + (f" ({line['input']})" if pd.notna(line["input"]) else "")
    text += f": {line['value']:.4g} [{line['ci_low']:.4g}, {line['ci_high']:.4g}]"
    if pd.notna(line["sigma"]):
        text += f" at sigma {line['sigma']:.4g}" + (
            f" (t={line['timestep']:.4g})" if pd.notna(line["timestep"]) else ""
        )
        text += f", {line['layer']}" if pd.notna(line["layer"]) else ""
    if pd.notna(line.get("shape")):
        text += f"\n    {line['shape']}; peak between sigma {line['peak_from']:.4g} and {line['peak_to']:.4g}"
    return text


def as_text(table: pd.DataFrame) -> str:
    """A table for each model, at its best layers, then a line for each series."""
    blocks = []
    for model, rows in table.dropna(subset="sigma").groupby("model", sort=False):
        columns = {}
        for curve in map(best_layer, series(rows)):
            first, best = curve.iloc[0], best_row(curve)
            marks = ["*" if best is not None and sigma == best["sigma"] else " " for sigma in curve["sigma"]]
            cells = [f"{value:#.4g}{mark}" for value, mark in zip(curve["value"], marks, strict=True)]
            columns[f"{first['metric']} ({first['input']})"] = pd.Series(cells, curve["sigma"])
        steps = rows.groupby("sigma")["timestep"].first().dropna().map("{:.4g}".format)
        grid = pd.DataFrame(({"t": steps} if len(steps) else {}) | columns).fillna("").reset_index()
        blocks.append(f"{model}\n{grid.to_string(index=False, formatters={'sigma': '{:.4g}'.format})}\n")
    heading = "Best level (*), chosen on held-out training data; test value with its 95% interval:"
    return "\n".join([*blocks, heading, *(f"  {_sentence(line)}" for _, line in summarise(table).iterrows())])


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """The mean over seeds of each cell. Its replicates vary by the test sample and, as Student's t, by the seed."""
    cells = [name for name in (*SERIES, "sigma", "layer") if name != "seed"]
    lines = []
    for _, rows in table.sort_values("seed", kind="stable").groupby(cells, dropna=False, sort=False):
        line, count, values = rows.iloc[0].to_dict(), len(rows), rows["value"].to_numpy()
        if count > 1:
            from scipy import stats

            replicates = np.stack(list(rows["replicates"])).mean(0)
            draws = np.random.default_rng(0).standard_normal((len(replicates), count))
            widening = stats.t.ppf(0.975, count - 1) / Z95 / np.sqrt(count * (count - 1))
            replicates = replicates + widening * draws @ (values - values.mean())
            margin = Z95 * replicates.std(ddof=1)
            line |= {"value": values.mean(), "ci_low": values.mean() - margin, "ci_high": values.mean() + margin}
            line |= {"validation": rows["validation"].mean(), "replicates": replicates}
        lines.append(line)
    return pd.DataFrame(lines, columns=table.columns)


def select(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows with these values, by sigma."""
    for column, value in wanted.items():
        table = table[table[column] == value]
    return table.sort_values("sigma", kind="stable")
