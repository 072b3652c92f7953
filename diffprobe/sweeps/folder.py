"""Sweeps that run by themselves, and the folder that keeps their results."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from diffprobe.errors import InputError
from diffprobe.files import digest, exclusive, file_name
from diffprobe.results.csv_files import write_csv
from diffprobe.results.manifest import read_manifest, write_manifest
from diffprobe.results.pictures import save_picture
from diffprobe.results.row_pictures import RowPicture, chosen_pictures
from diffprobe.results.store import Results
from diffprobe.results.summary import summarise
from diffprobe.results.table import Row, is_reference
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.export import export_features
from diffprobe.sweeps.job import PlannedRow
from diffprobe.sweeps.members import Member, joined, objection
from diffprobe.sweeps.sweep import Sweep


def default_folder(first: Sweep, names_of_several: Sequence[str] = ()) -> Path:
    """Each model and protocol has its own, and so has each list of models."""
    label = file_name(f"{first.main.provenance.name}-{first.samples.data.name}", kept=".-")
    key = digest(first.protocol, list(names_of_several)) if names_of_several else digest(first.protocol)
    return Path("runs/sweeps", f"{label}-{key[:8]}")


def first_model_in(folder: Path) -> str | None:
    return read_manifest(folder).get("protocol", {}).get("model")


@torch.no_grad()
def run_in_memory(sweeps: Iterable[Sweep]) -> pd.DataFrame:
    """The rows that the sweeps ask for."""
    results = Results()
    asked: list[Row] = []
    for sweep in sweeps:
        if sweep.options.export:
            raise InputError("export needs a folder; give out")
        for progress in sweep.run(lambda row: results.is_current(row.columns)):
            results.add(progress.rows)
        asked += sweep.planned_rows()
    return results.table(asked)


@torch.no_grad()
def run_in_folder(sweeps: Iterable[Sweep], folder: Path, ranks: Ranks) -> pd.DataFrame:
    """The rows that the sweeps ask for. Each level is saved as it finishes, and is not computed again."""
    results = Results()
    asked: list[Row] = []
    forward_passes = 0
    for sweep in sweeps:
        results = _run_one(sweep, folder)
        asked += sweep.planned_rows()
        forward_passes += sweep.forward_passes
    ranks.on_writer(lambda: _finish(folder, forward_passes, ranks))
    return results.table(asked)


def _run_one(sweep: Sweep, folder: Path) -> Results:
    ranks = sweep.ranks
    with ExitStack() as lock:
        results = ranks.on_writer(lambda: _claim(folder, sweep, lock))

        def is_done(row: PlannedRow) -> bool:
            # User code may have been edited since, and its features come from the cache if it was not.
            return results.is_current(row.columns) and not row.involves_user_code

        for progress in sweep.run(is_done):
            results.add(progress.rows)
            ranks.on_writer(partial(_save, results, progress.pictures, folder))
        results.arrange(sweep.planned_rows())  # layers that were added later take their place in forward order
        ranks.on_writer(lambda: results.save(folder))
        if sweep.options.export:
            export_features(sweep.main, ranks.on_writer(lambda: _features_folder(folder, sweep)))
    return results


def _save(results: Results, pictures: Sequence[RowPicture], folder: Path) -> None:
    """The pictures go first, since a row that is stored is never drawn again."""
    for name, pixels in chosen_pictures(pictures, results, first_model_in(folder)).items():
        save_picture(pixels, folder / f"{name}.png")
    results.save(folder)


def _member(sweep: Sweep) -> Member:
    return Member(sweep.protocol, sweep.main.provenance.step, sweep.main.provenance.source)


def _features_folder(folder: Path, sweep: Sweep) -> Path:
    """The folder's first model has `features`, and each later one a folder with its name and step."""
    if Member(**read_manifest(folder)["models"][0]).is_at(_member(sweep)):
        return folder / "features"
    return folder / file_name(f"features-{sweep.label}")


def _claim(folder: Path, sweep: Sweep, lock: ExitStack) -> Results:
    """Locks the folder and returns its rows, unless this sweep's must not stand beside them."""
    lock.enter_context(exclusive(folder))
    manifest = _manifest_of_sweep(folder)
    results = Results.read(folder)
    members = _members_of(manifest, results)
    _require_no_objection(folder, members, sweep)
    dataset = sweep.protocol["dataset"]
    before = manifest.get("fingerprints", {})
    now = sweep.fingerprints(results.sigmas())
    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    if changed:
        raise InputError(f"{folder} holds other results (this has changed: {changed[0]}); choose another folder")

    for member in members:  # the same data may have moved to a folder of another name
        results.rename_dataset(member.protocol["dataset"], dataset)
        member.protocol["dataset"] = dataset
    results.recognise(sweep.planned_rows())
    if manifest:
        results.save(folder)  # rows of an earlier format are migrated with the manifest that they came with
    members = joined(members, _member(sweep))
    content = {
        "protocol": members[0].protocol,
        "models": [asdict(member) for member in members],
        "data": sweep.samples.data.description(),
        "fingerprints": before | now,
    }
    write_manifest(folder, content, sweep.ranks)
    return results


def check_folder(folder: Path, sweep: Sweep) -> None:
    """Raises now if the sweep's rows could not join the folder's later."""
    _require_no_objection(folder, _members_of(_manifest_of_sweep(folder), Results.read(folder)), sweep)


def _require_no_objection(folder: Path, members: list[Member], sweep: Sweep) -> None:
    if reason := objection(members, _member(sweep)):
        raise InputError(f"{folder} holds other results ({reason}); choose another folder")


def _manifest_of_sweep(folder: Path) -> dict[str, Any]:
    """Empty for a folder with no results."""
    if not ((folder / "results.csv").exists() or (folder / "config.yaml").exists()):
        return {}
    manifest = read_manifest(folder)
    if not manifest.get("protocol"):
        cause = "they are not a sweep's" if manifest else "it has no manifest.json"
        raise InputError(f"{folder} holds other results ({cause}); choose another folder")
    return manifest


def _members_of(manifest: dict[str, Any], results: Results) -> list[Member]:
    if not manifest or "models" in manifest:
        return [Member(**member) for member in manifest.get("models", [])]
    table = results.table()  # an earlier format held one model, and only its rows have the step
    steps = table.loc[~is_reference(table), "step"].dropna() if len(table) else []
    return [Member(manifest["protocol"], int(max(steps)) if len(steps) else None)]


def _finish(folder: Path, forward_passes: int, ranks: Ranks) -> None:
    from diffprobe.results.plots import all_figures
    from diffprobe.results.style import save

    with exclusive(folder):
        write_manifest(folder, read_manifest(folder) | {"forward_passes": forward_passes}, ranks)
        table = Results.read(folder).table()
        if len(table):
            write_csv(folder / "summary.csv", summarise(table))
            for name, figure in all_figures(table).items():
                save(figure, folder / name)
