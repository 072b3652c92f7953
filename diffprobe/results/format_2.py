"""The migration of results from format 2.

Its probes were chosen on held-out training samples, and some of its metrics have since been revised. The rows keep
all their numbers, and say so.
"""

import pandas as pd

from diffprobe.results.table import Row


def has_its_header(table: pd.DataFrame) -> bool:
    """So has a table of format 1, whose own migration comes first."""
    return "revision" not in table.columns


def migrate(rows: list[Row]) -> None:
    """Brings the rows to format 3 in place."""
    for row in rows:
        row["revision"] = 1
        if not pd.isna(row["validation"]) and not pd.isna(row["input"]):
            row["chosen_on"] = "training"
