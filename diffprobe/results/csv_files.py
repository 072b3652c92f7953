"""Tables as CSV files in which text stays text, also in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from diffprobe.files import write_text
from diffprobe.results.table import parsed_cell

# A spreadsheet would run such a cell as a formula. An apostrophe before it prevents that.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(path: Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    write_text(path, as_csv(table, float_format))


def as_csv(table: pd.DataFrame, float_format: str | None = None) -> str:
    guarded = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            guarded[name] = table[name].astype(object).map(_guarded)
    return guarded.to_csv(index=False, float_format=float_format)


def read_csv(path: Path) -> pd.DataFrame:
    """Every cell as the text that was written. Only an empty cell is missing: a model may be called NA."""
    table = pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""])
    return table.map(_unguarded).astype(object)


def _guarded(cell: object) -> object:
    is_text = isinstance(parsed_cell(cell), str)
    return f"'{cell}" if is_text and _FORMULA.match(str(cell)) else cell


def _unguarded(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell
