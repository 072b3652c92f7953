"""A folder's rows: results.csv, with their replicates in bootstrap.npz."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from diffprobe.errors import InputError, reading
from diffprobe.files import atomic, write_text
from diffprobe.metrics.uncertainty import REPLICATES
from diffprobe.results import format_1
from diffprobe.results.manifest import read_manifest
from diffprobe.results.table import COLUMNS, Row, as_table, row_key, without_replicates


class Results:
    """Rows by their identity. A new row replaces the one with the same identity."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._rows: dict[str, Row] = {}
        self.add(rows)

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """The rows in a folder, of this format or an earlier one; none if it has no results.csv."""
        path = folder / "results.csv"
        if not path.exists():
            return cls()
        manifest = read_manifest(folder)
        with reading(path):
            stored = _read_csv(path)
            replicates = _read_replicates(folder / "bootstrap.npz")
            rows = stored.to_dict("records")
            # The table's own header tells its format, since a kill may come between the folder's files.
            if format_1.has_its_header(stored):
                replicates |= format_1.migrate(rows, manifest, replicates)
        unknown = np.full(REPLICATES, np.nan, np.float32)
        return cls(row | {"replicates": replicates.get(row_key(row), unknown)} for row in rows)

    def has(self, identity: Row) -> bool:
        return row_key(identity) in self._rows

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows[row_key(row)] = row

    def arrange(self, identities: Iterable[Row]) -> None:
        """Puts some rows in this order, within the places that they hold. The others stay where they are."""
        moved = dict.fromkeys(map(row_key, identities))
        in_order = iter(moved)
        keys = [next(in_order) if key in moved else key for key in self._rows]
        self._rows = {key: self._rows[key] for key in keys}

    def drop_after(self, model: str, step: int) -> bool:
        """Drops a model's rows from later steps, and says whether there were any."""
        count = len(self._rows)
        for key, row in list(self._rows.items()):
            if row["model"] == model and not pd.isna(row["step"]) and row["step"] > step:
                del self._rows[key]
        return len(self._rows) < count

    def table(self, only: Iterable[Row] | None = None) -> pd.DataFrame:
        """All rows, or those with some identities, by step and sigma."""
        keys = self._rows if only is None else dict.fromkeys(map(row_key, only))
        table = as_table(self._rows[key] for key in keys)
        return table.sort_values(["step", "sigma"], kind="stable", ignore_index=True)

    def save(self, folder: Path) -> None:
        """The replicates go first, so that every row of the table has them whenever a kill comes."""
        with atomic(folder / "bootstrap.npz") as file:
            replicates = np.array([row["replicates"] for row in self._rows.values()], np.float32)
            np.savez(file, keys=np.array(list(self._rows), str), replicates=replicates)
        write_text(folder / "results.csv", without_replicates(self.table()).to_csv(index=False))


def _read_csv(path: Path) -> pd.DataFrame:
    """Only an empty cell is missing: a model may be called NA. Columns that a metric added are read as text."""
    types = {name: COLUMNS.get(name, "str") for name in pd.read_csv(path, nrows=0).columns}
    return pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""], float_precision="round_trip")


def _read_replicates(path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        return {}
    with np.load(path) as file:
        return dict(zip(file["keys"].tolist(), file["replicates"], strict=True))


def result_folders(root: Path) -> list[Path]:
    found = [path.parent for path in sorted(root.rglob("results.csv"))]
    if not found:
        raise InputError(f"there is no results.csv in or under {root}")
    return found


def read_results(*roots: str | Path) -> pd.DataFrame:
    """Join stored results into one table.

    Args:
        roots: Folders of runs, sweeps or figures, or folders that hold such.

    Returns:
        The rows of every results.csv in or under them, with a column that names each row's `folder`.
    """
    tables = []
    for root in roots:
        for folder in result_folders(Path(root).expanduser()):
            tables.append(without_replicates(Results.read(folder).table()).assign(folder=str(folder)))
    return pd.concat(tables, ignore_index=True)
