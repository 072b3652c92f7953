"""A folder's rows: results.csv, with their replicates in bootstrap.npz."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from diffprobe.errors import InputError, listed, reading
from diffprobe.files import atomic
from diffprobe.results import format_1, format_2
from diffprobe.results.backup import Backup
from diffprobe.results.csv_files import read_csv, write_csv
from diffprobe.results.manifest import read_manifest
from diffprobe.results.rounding import RowFinder
from diffprobe.results.table import (
    COLUMNS,
    Row,
    as_table,
    has_replicates,
    row_key,
    without_replicates,
)

NEEDED_COLUMNS = ("model", "dataset", "step", "sigma", "layer", "input", "metric", "value", "validation")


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
        backup = Backup.read(folder / "bootstrap.npz")
        with reading(path):
            stored = _read_table(path)
            rows = stored.to_dict("records")
            # The table's own header tells its format, since a kill may come between the folder's files.
            if format_1.has_its_header(stored):
                backup.replicates |= format_1.migrate(rows, manifest, backup.replicates)
            if format_2.has_its_header(stored):
                format_2.migrate(rows)
            return cls(backup.completed(rows))

    def is_current(self, identity: Row) -> bool:
        """Whether it has that row, whole and from the present revision of its metric."""
        row = self._rows.get(row_key(identity))
        return row is not None and has_replicates(row) and row["revision"] == identity["revision"]

    def recognise(self, identities: Iterable[Row]) -> None:
        """Rows that were rounded and have no backup get these exact identities back, so that none is doubled."""
        incomplete = {key: row for key, row in self._rows.items() if not has_replicates(row)}
        finder = RowFinder(identities if incomplete else [])
        for key, row in incomplete.items():
            for identity in finder.originals(row, with_value=False):
                self._rows.pop(key, None)
                self._rows.setdefault(row_key(identity), row | identity | {"revision": row["revision"]})

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._rows[row_key(row)] = row

    def sigmas(self) -> list[float]:
        return sorted({row["sigma"] for row in self._rows.values() if not pd.isna(row.get("sigma"))})

    def rename_dataset(self, old: str, new: str) -> None:
        rows = [row | {"dataset": new} if row["dataset"] == old else row for row in self._rows.values()]
        self._rows = {row_key(row): row for row in rows}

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
        """The backup goes first, so that every row of the table has its replicates whenever a kill comes."""
        _keep_table_of_earlier_format(folder / "results.csv")
        Backup.write(folder / "bootstrap.npz", {key: row for key, row in self._rows.items() if has_replicates(row)})
        write_csv(folder / "results.csv", without_replicates(self.table()))


def _keep_table_of_earlier_format(path: Path) -> None:
    """Its revised metrics are about to be measured again, and somebody may have published the numbers."""
    if not path.exists():
        return
    with reading(path):
        is_earlier = format_2.has_its_header(pd.read_csv(path, nrows=0))
    if is_earlier:
        with atomic(path.with_name("results.before-0.3.csv")) as file:
            file.write(path.read_bytes())


def _read_table(path: Path) -> pd.DataFrame:
    """Columns that a metric added stay text."""
    table = read_csv(path).dropna(how="all")
    missing = [name for name in NEEDED_COLUMNS if name not in table.columns]
    if missing:
        raise InputError(
            f"{path} lacks the columns {listed(missing)}; it must be diffprobe's table, separated by commas"
        )
    for name in table.columns:
        if COLUMNS.get(name, "str") != "str":
            table[name] = table[name].map(float).astype(COLUMNS[name])
    return table.loc[:, ~table.columns.str.startswith("Unnamed: ")]  # pandas saves its index unless told not to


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
