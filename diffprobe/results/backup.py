"""bootstrap.npz: the replicates of a folder's rows, and an exact copy of the rows."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from diffprobe.errors import cause_of
from diffprobe.files import atomic
from diffprobe.results.rounding import RowFinder
from diffprobe.results.table import (
    IF_CHOSEN,
    REPLICATE_COLUMNS,
    Row,
    row_key,
)


@dataclass
class Backup:
    """`replicates` are by their row's key. The `rows` are there from format 3 on."""

    replicates: dict[str, np.ndarray] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Backup":
        """Empty if the file is missing or damaged. The table's own numbers do not depend on it."""
        if not path.exists():
            return cls()
        try:
            with np.load(path) as file:
                replicates = dict(zip(file["keys"].tolist(), file["replicates"], strict=True))
                if "rows" not in file:
                    return cls(replicates)
                rows = json.loads(file["rows"].tobytes())
                chosen = iter(file["chosen_replicates"])
            for row, own in zip(rows, replicates.values(), strict=True):
                row["replicates"] = own
                if not pd.isna(row.get(IF_CHOSEN["value"])):
                    row[IF_CHOSEN["replicates"]] = next(chosen)
        except Exception as error:  # zipfile, numpy and json each have errors of their own
            logging.getLogger("diffprobe").warning("diffprobe: cannot read %s: %s", path, cause_of(error))
            return cls()
        return cls(replicates, rows)

    @staticmethod
    def write(path: Path, rows: dict[str, Row]) -> None:
        cells = [
            {name: _plain(cell) for name, cell in row.items() if name not in REPLICATE_COLUMNS} for row in rows.values()
        ]
        chosen = [row[IF_CHOSEN["replicates"]] for row in rows.values() if not pd.isna(row.get(IF_CHOSEN["value"]))]
        with atomic(path) as file:
            np.savez_compressed(
                file,
                keys=np.array(list(rows), str),
                replicates=np.array([row["replicates"] for row in rows.values()], np.float32),
                chosen_replicates=np.array(chosen, np.float32),
                rows=np.frombuffer(json.dumps(cells).encode(), np.uint8),
            )

    def completed(self, rows: list[Row]) -> list[Row]:
        """The table's rows with their replicates, and with the digits that a spreadsheet has dropped."""
        if not self.rows:
            return [row | {"replicates": self.replicates.get(row_key(row))} for row in rows]
        exact = {row_key(row): row for row in self.rows}
        keys = [row_key(row) for row in rows]
        if all(key in exact and exact[key]["value"] == row["value"] for row, key in zip(rows, keys, strict=True)):
            return [exact[key] for key in keys]
        finder = RowFinder(self.rows)
        present = set(keys)
        completed = []
        for row, key in zip(rows, keys, strict=True):
            originals = {row_key(each): each for each in finder.originals(row, with_value=True)}
            # A row that the table has under its exact identity is not another's original.
            completed += [each for own, each in originals.items() if own == key or own not in present] or [row]
        return completed


def _plain(cell: object) -> object:
    if pd.isna(cell):
        return None
    return cell.item() if isinstance(cell, np.generic) else cell
