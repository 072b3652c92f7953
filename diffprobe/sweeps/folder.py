"""A sweep that runs by itself, and the folder that keeps its results."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from diffprobe.errors import InputError
from diffprobe.files import described, differences, digest, exclusive, file_name
from diffprobe.results.csv_files import write_csv
from diffprobe.results.manifest import read_manifest, write_manifest
from diffprobe.results.store import Results
from diffprobe.results.summary import summarise
from diffprobe.sweeps.export import export_features
from diffprobe.sweeps.job import PlannedRow
from diffprobe.sweeps.sweep import Sweep


def default_folder(sweep: Sweep) -> Path:
    """Each model and protocol has its own."""
    label = file_name(f"{sweep.main.provenance.name}-{sweep.samples.data.name}", kept=".-")
    return Path("runs/sweeps", f"{label}-{digest(sweep.protocol)[:8]}")


@torch.no_grad()
def run_in_memory(sweep: Sweep) -> pd.DataFrame:
    """The rows that the sweep asks for."""
    if sweep.options.export:
        raise InputError("export needs a folder; give out")
    results = Results()
    for progress in sweep.run(lambda row: results.is_current(row.columns)):
        results.add(progress.rows)
    return results.table(sweep.planned_rows())


@torch.no_grad()
def run_in_folder(sweep: Sweep, folder: Path) -> pd.DataFrame:
    """The rows that the sweep asks for. Each level is saved as it finishes, and is not computed again."""
    ranks = sweep.ranks
    with ExitStack() as lock:
        results = ranks.on_writer(lambda: _claim(folder, sweep, lock))

        def is_done(row: PlannedRow) -> bool:
            # User code may have been edited since, and its features come from the cache if it was not.
            return results.is_current(row.columns) and not row.involves_user_code

        for progress in sweep.run(is_done):
            results.add(progress.rows)
            ranks.on_writer(lambda: results.save(folder))
        results.arrange(sweep.planned_rows())  # layers that were added later take their place in forward order
        if sweep.options.export:
            export_features(sweep.main, folder / "features")
        ranks.on_writer(lambda: _finish(folder, sweep, results))
    return results.table(sweep.planned_rows())


def _claim(folder: Path, sweep: Sweep, lock: ExitStack) -> Results:
    """Locks the folder and returns its rows, unless they come from another protocol or another model."""
    lock.enter_context(exclusive(folder))
    manifest = {}
    if (folder / "results.csv").exists() or (folder / "config.yaml").exists():
        manifest = read_manifest(folder)
        _require_same_protocol(folder, manifest.get("protocol"), sweep.protocol)
    results = Results.read(folder)
    if manifest:  # the same data may have moved to a folder of another name
        results.rename_dataset(manifest["protocol"]["dataset"], sweep.protocol["dataset"])
    results.recognise(sweep.planned_rows())
    before = manifest.get("fingerprints", {})
    now = sweep.fingerprints(results.sigmas())
    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    if changed:
        raise InputError(f"{folder} holds other results (this has changed: {changed[0]}); choose another folder")
    if manifest:
        results.save(folder)
    content = {"protocol": sweep.protocol, "data": sweep.samples.data.description(), "fingerprints": before | now}
    write_manifest(folder, content, sweep.ranks)
    return results


def _require_same_protocol(folder: Path, before: dict[str, Any] | None, now: dict[str, Any]) -> None:
    if not before:
        cause = "they are not a sweep's" if (folder / "manifest.json").exists() else "it has no manifest.json"
        raise InputError(f"{folder} holds other results ({cause}); choose another folder")
    changes = [change for change in differences(before, now) if change.key != "dataset"]
    if changes:
        raise InputError(f"{folder} holds other results ({described(changes)}); choose another folder")


def _finish(folder: Path, sweep: Sweep, results: Results) -> None:
    from diffprobe.results.plots import sweep_figures
    from diffprobe.results.style import save

    write_manifest(folder, read_manifest(folder) | {"forward_passes": sweep.forward_passes}, sweep.ranks)
    results.save(folder)
    table = results.table()
    if len(table):
        write_csv(folder / "summary.csv", summarise(table))
        for name, figure in sweep_figures(table).items():
            save(figure, folder / name)
