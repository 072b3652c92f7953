"""`compare` and `plot` as users call them."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from diffprobe.errors import InputError, checks_keywords, listed
from diffprobe.results.comparison import compare_runs
from diffprobe.results.runs import find_runs
from diffprobe.results.store import NEEDED_COLUMNS, read_results
from diffprobe.results.table import as_table, named_by_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@checks_keywords
def compare(*folders: str | Path, reference: str | Path | None = None) -> pd.DataFrame:
    """Compare variants over their seeds. Runs that differ only in their seed are one variant.

    Args:
        folders: Runs or sweeps, or folders that hold such.
        reference: The variant that the others are tested against: its name, or the folder of one of its runs. By
            default the first.

    Returns:
        A row for each variant under each protocol, with the mean and spread of its chosen cells, and its difference
        from the reference. `table.attrs["notes"]` says what was left out or is not quite alike.
    """
    if not folders:
        raise InputError("give one or more folders to compare")
    comparison = compare_runs(find_runs(folders), reference)
    comparison.table.attrs["notes"] = comparison.notes
    return comparison.table


@checks_keywords
def plot(table: pd.DataFrame | str | Path) -> "dict[str, Figure]":
    """Draw any results.

    Args:
        table: From `sweep` or `read_results`, any of its rows, or a folder.

    Returns:
        matplotlib figures by name: `curves` over the levels, `layers_*` maps of level by layer and, if a model has
        several steps, `history` and `steps_*` maps of level or layer by step.
    """
    from diffprobe.results.plots import all_figures

    if not isinstance(table, pd.DataFrame):
        table = read_results(table)
    missing = [name for name in (*NEEDED_COLUMNS, "label") if name not in table.columns]
    if missing or not len(table):
        cause = f"lacks the columns {listed(missing)}" if missing else "is empty"
        raise InputError(f"the table {cause}; give rows from sweep or read_results")
    return all_figures(as_table(named_by_folder(table).to_dict("records")))
