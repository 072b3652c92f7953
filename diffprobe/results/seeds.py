"""The mean over seeds."""

import numpy as np
import pandas as pd

from diffprobe.metrics.uncertainty import Z95
from diffprobe.results.table import Row, identity_columns


def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell. Runs that stopped at different steps, or ran in another precision, still count as one."""
    cell = identity_columns(table, without=("seed", "step", "precision"))
    by_seed = table.sort_values("seed", kind="stable")
    lines = [_mean_row(rows) for _, rows in by_seed.groupby(cell, dropna=False, sort=False)]
    return pd.DataFrame(lines, columns=table.columns)


def _mean_row(rows: pd.DataFrame) -> Row:
    """Its replicates vary by the test sample and, as Student's t, by the seed."""
    count = len(rows)
    if count == 1:
        return rows.iloc[0].to_dict()
    from scipy import stats

    values = rows["value"].to_numpy()
    mean = values.mean()
    replicates = np.stack(list(rows["replicates"])).mean(0)
    draws = np.random.default_rng(0).standard_normal((len(replicates), count))
    widening = stats.t.ppf(0.975, count - 1) / Z95 / np.sqrt(count * (count - 1))
    replicates = replicates + widening * draws @ (values - mean)
    margin = Z95 * replicates.std(ddof=1)
    return rows.iloc[0].to_dict() | {
        "value": mean,
        "ci_low": mean - margin,
        "ci_high": mean + margin,
        "validation": rows["validation"].mean(),
        "replicates": replicates,
    }
