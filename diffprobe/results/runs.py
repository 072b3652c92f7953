"""The runs whose results lie under some folders, each with the settings that it was trained with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pandas as pd

from diffprobe.configs import flattened, read_config
from diffprobe.loading.run_config import recorded_config
from diffprobe.results.manifest import read_manifest
from diffprobe.results.store import Results, result_folders
from diffprobe.results.table import is_reference, latest

# The keys of a config that shape the trained model. Its callbacks only measure it.
_TRAINING = ("model*", "data*", "max_samples", "ckpt_path", "seed_everything")
_OF_THE_TRAINER = ("trainer.max_*", "trainer.precision", "trainer.gradient_clip*")
_NO_SETTINGS = ("model.name", "data.root", "data.probe_data")
_STAGES = ("validate", "test")


@dataclass(frozen=True, eq=False)
class MeasuredRun:
    """One model of one folder, at its last step.

    Attributes:
        folder: Where its results are.
        trained_in: The folder of its training run, if that is known and still there.
        name: Its `model` column.
        settings: What it was trained with, by dotted key and without seeds. If that is not known, its name.
        seeds: What tells it from the other runs of these settings.
        data: For each data set, a digest of its content, if the folder has one.
        rows: Its part of the table.
    """

    folder: Path
    trained_in: Path | None
    name: str
    settings: dict[str, Any]
    seeds: tuple[Any, ...]
    data: dict[str, str]
    rows: pd.DataFrame


def find_runs(roots: Iterable[str | Path]) -> list[MeasuredRun]:
    """A figure's folder only repeats the runs and sweeps beside it, so it counts only if there is nothing else."""
    found = {folder.resolve(): folder for root in roots for folder in result_folders(Path(root).expanduser())}
    manifests = {folder: read_manifest(folder) for folder in found.values()}
    folders = [folder for folder, manifest in manifests.items() if "figure" not in manifest] or list(manifests)
    return [run for folder in folders for run in _runs_in(folder, manifests[folder])]


def _runs_in(folder: Path, manifest: dict[str, Any]) -> Iterator[MeasuredRun]:
    table = Results.read(folder).table()
    if not len(table):
        return
    own = latest(table[~is_reference(table)])
    for (name, seed, _), rows in own.groupby(["model", "seed", "subset_size"], dropna=False, sort=False):
        trained_in = _training_folder(folder, manifest, name)
        if trained_in is None:
            settings = {"model": name, "subset_size": _plain(rows["subset_size"].iloc[0])}
            seeds = (_plain(seed),)
        else:
            settings, seeds = _settings_and_seeds(trained_in)
        yield MeasuredRun(folder, trained_in, name, settings, seeds, manifest.get("datasets", {}), rows)


def _plain(cell: Any) -> int | None:
    return None if pd.isna(cell) else int(cell)


def _training_folder(folder: Path, manifest: dict[str, Any], name: str) -> Path | None:
    """A sweep records where each of its models came from."""
    members = [member for member in manifest.get("models", []) if member["protocol"]["model"] == name]
    places = [Path(member["source"]) for member in members if member["source"]]
    if not members:
        places = [folder.parent if folder.name in _STAGES else folder, folder]
    return next((place for place in places if recorded_config(place).exists()), None)


def _settings_and_seeds(folder: Path) -> tuple[dict[str, Any], tuple[Any, ...]]:
    settings = {}
    seeds = []
    for key, value in flattened(read_config(str(recorded_config(folder)))).items():
        if key in _NO_SETTINGS or not any(fnmatch(key, pattern) for pattern in (*_TRAINING, *_OF_THE_TRAINER)):
            continue
        if key == "seed_everything" or key.endswith("seed"):
            seeds.append(value)
        else:
            settings[key] = value
    return settings, tuple(seeds)
