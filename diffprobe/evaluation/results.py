"""The results table on disk: results.csv, its bootstrap replicates and its manifest."""

import json
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from diffprobe import __version__
from diffprobe.errors import InputError, reading
from diffprobe.files import atomic, digest, write_json, write_text
from diffprobe.metrics.uncertainty import REPLICATES, Estimate

FORMAT_VERSION = 1
COLUMNS = {
    "model": "str",
    "dataset": "str",
    "subset_size": "Int64",
    "seed": "Int64",
    "step": "Int64",
    "sigma": "float64",
    "timestep": "float64",
    "layer": "str",
    "input": "str",
    "metric": "str",
    "value": "float64",
    "ci_low": "float64",
    "ci_high": "float64",
    "validation": "float64",
    "n": "Int64",
    "probe_c": "float64",
}
_IDENTITY = ("model", "dataset", "subset_size", "seed", "step", "sigma", "layer", "input", "metric")

Row = dict[str, Any]


def score_columns(estimate: Estimate, validation: Estimate | None, c: float | None) -> Row:
    return {
        "value": estimate.value,
        "ci_low": estimate.low,
        "ci_high": estimate.high,
        "validation": validation and validation.value,
        "n": estimate.count,
        "probe_c": c,
        "replicates": estimate.replicates.astype(np.float32),
        "validation_replicates": validation and validation.replicates,
    }


def _key(row: Row) -> str:
    cells = (None if pd.isna(row[name]) else row[name] for name in _IDENTITY)
    return digest([cell if cell is None or isinstance(cell, str) else f"{float(cell):.12g}" for cell in cells])[:16]


def _step(row: Row) -> int:
    return -1 if pd.isna(row["step"]) else row["step"]


def as_table(rows: Iterable[Row]) -> pd.DataFrame:
    """The public columns, then each row's `replicates` and, if just computed, `validation_replicates`."""
    table = pd.DataFrame(list(rows), columns=[*COLUMNS, "replicates", "validation_replicates"])
    return table.astype({name: kind for name, kind in COLUMNS.items() if kind != "str"})


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not path.exists():
        return {}
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has results of format {manifest['format_version']}; upgrade diffprobe")
    return manifest


def write_manifest(folder: Path, content: dict[str, Any], device: torch.device, processes: int) -> None:
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    versions = {name: version(name) for name in ("torch", "lightning", "diffusers", "numpy")}
    environment = {
        "versions": {"diffprobe": __version__, "python": platform.python_version(), **versions},
        "hardware": {"device": hardware, "processes": processes, "threads": torch.get_num_threads()},
    }
    write_json(folder / "manifest.json", {"format_version": FORMAT_VERSION, **content, **environment})


class Results:
    """The rows of one folder, or of none. A new row replaces the one with the same labels."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.rows: dict[str, Row] = {}
        if folder and (folder / "results.csv").exists():
            read_manifest(folder)
            with reading(folder / "results.csv"):
                self._read(folder)

    def _read(self, folder: Path) -> None:
        options = {"keep_default_na": False, "na_values": [""], "float_precision": "round_trip"}
        table = pd.read_csv(folder / "results.csv", dtype=COLUMNS, **options)
        stored = {}
        if (folder / "bootstrap.npz").exists():
            with np.load(folder / "bootstrap.npz") as file:
                stored = dict(zip(file["keys"].tolist(), file["replicates"], strict=True))
        unknown = np.full(REPLICATES, np.nan, np.float32)
        for row in table.to_dict("records"):
            key = _key(row)
            self.rows[key] = row | {"replicates": stored.get(key, unknown)}

    def has(self, labels: Row) -> bool:
        return _key(labels) in self.rows

    def add(self, rows: Iterable[Row]) -> None:
        self.rows |= {_key(row): row for row in rows}

    def put_first(self, order: Iterable[Row]) -> None:
        self.rows = {key: self.rows[key] for key in map(_key, order)} | self.rows

    def drop_after(self, model: str, step: int) -> bool:
        """Whether the model had rows from later steps."""
        later = [key for key, row in self.rows.items() if row["model"] == model and _step(row) > step]
        for key in later:
            del self.rows[key]
        return bool(later)

    def table(self, only: Iterable[Row] | None = None) -> pd.DataFrame:
        keys = self.rows if only is None else dict.fromkeys(map(_key, only))
        table = as_table(self.rows[key] for key in keys)
        return table.sort_values(["step", "sigma"], kind="stable", ignore_index=True)

    def save(self) -> None:
        """The replicates go first, so that every row of the table has them whenever a kill comes."""
        if self.folder:
            with atomic(self.folder / "bootstrap.npz") as file:
                replicates = np.array([row["replicates"] for row in self.rows.values()], np.float32)
                np.savez(file, keys=np.array(list(self.rows), str), replicates=replicates)
            write_text(self.folder / "results.csv", self.table()[list(COLUMNS)].to_csv(index=False))


def result_folders(root: Path) -> list[Path]:
    found = [path.parent for path in sorted(root.rglob("results.csv"))]
    if not found:
        raise InputError(f"there is no results.csv in or under {root}")
    return found


def read_results(*roots: str | Path) -> pd.DataFrame:
    """Every results.csv in or under `roots` as one table, with a column that names each row's `folder`."""
    folders = [folder for root in roots for folder in result_folders(Path(root))]
    tables = [Results(folder).table()[list(COLUMNS)].assign(folder=str(folder)) for folder in folders]
    return pd.concat(tables, ignore_index=True)
