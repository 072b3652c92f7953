"""The mean over seeds."""

import numpy as np
import pandas as pd

from diffprobe.metrics.uncertainty import Z95, student_quantile
from diffprobe.results.summary import replicates_of
from diffprobe.results.table import IF_CHOSEN, Row, identity_columns


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell. Runs that stopped at different steps, or ran in another precision, still count as one.

    If a run has rows of several steps, every step is a cell of its own.
    """
    cell = [*identity_columns(table, without=("seed", "step", "precision")), "revision"]
    if (table.groupby([*cell, "seed"], dropna=False)["step"].nunique() > 1).any():
        cell.append("step")
    by_seed = table.sort_values("seed", kind="stable")
    lines = [_mean_row(rows) for _, rows in by_seed.groupby(cell, dropna=False, sort=False)]
    return pd.DataFrame(lines, columns=table.columns).astype(table.dtypes)


def _mean_row(rows: pd.DataFrame) -> Row:
    row = rows.iloc[0].to_dict()
    if len(rows) == 1:
        return row
    row |= _mean_estimate(rows["value"].to_numpy(), replicates_of(rows)) | {"validation": rows["validation"].mean()}
    if rows[IF_CHOSEN["value"]].notna().all():
        chosen = _mean_estimate(rows[IF_CHOSEN["value"]].to_numpy(), replicates_of(rows, IF_CHOSEN["replicates"]))
        row |= {IF_CHOSEN[name]: cell for name, cell in chosen.items()}
    return row


def _mean_estimate(values: np.ndarray, replicates: np.ndarray) -> Row:
    """From values (S,) and replicates (S, R). It varies by the test sample and, as Student's t, by the seed."""
    count = len(values)
    mean = values.mean()
    draws = np.random.default_rng(0).standard_normal((replicates.shape[1], count))
    widening = student_quantile(0.975, count - 1) / Z95 / np.sqrt(count * (count - 1))
    replicates = replicates.mean(0) + widening * draws @ (values - mean)
    margin = Z95 * replicates.std(ddof=1)
    return {"value": mean, "ci_low": mean - margin, "ci_high": mean + margin, "replicates": replicates}
