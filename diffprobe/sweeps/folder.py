"""A sweep that runs by itself, and the folder that keeps its results."""

import re
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import torch

from diffprobe.errors import InputError
from diffprobe.files import differences, digest, exclusive, write_text
from diffprobe.results.manifest import read_manifest, write_manifest
from diffprobe.results.store import Results
from diffprobe.results.summary import summarise
from diffprobe.sweeps.export import export_features
from diffprobe.sweeps.job import PlannedRow
from diffprobe.sweeps.sweep import Sweep


def default_folder(sweep: Sweep) -> Path:
    """Each model and protocol has its own."""
    label = re.sub(r"[^\w.-]+", "-", f"{sweep.main.provenance.name}-{sweep.samples.data.name}")
    return Path("runs/sweeps", f"{label}-{digest(sweep.protocol)[:8]}")


@torch.no_grad()
def run_in_memory(sweep: Sweep) -> pd.DataFrame:
    """The rows that the sweep asks for."""
    if sweep.options.export:
        raise InputError("export needs a folder; give out")
    results = Results()
    for progress in sweep.run(lambda row: results.has(row.columns)):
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
            return results.has(row.columns) and not row.involves_user_code

        for progress in sweep.run(is_done):
            results.add(progress.rows)
            ranks.on_writer(lambda: results.save(folder))
        results.arrange(sweep.planned_rows())  # layers that were added later take their place in forward order
        if sweep.options.export:
            export_features(sweep.main, folder / "features")
        ranks.on_writer(lambda: _finish(folder, sweep, results))
    return results.table(sweep.planned_rows())


def _claim(folder: Path, sweep: Sweep, lock: ExitStack) -> Results:
    """Locks the folder and returns its rows, unless they come from another protocol."""
    lock.enter_context(exclusive(folder))
    if (folder / "results.csv").exists() or (folder / "config.yaml").exists():
        before = read_manifest(folder).get("protocol")
        if not before:
            raise InputError(f"{folder} holds other results (they are not a sweep's); choose another folder")
        changes = "; ".join(map(str, differences(before, sweep.protocol)))
        if changes:
            raise InputError(f"{folder} holds other results ({changes}); choose another folder")
    write_manifest(folder, {"protocol": sweep.protocol}, sweep.ranks)
    return Results.read(folder)


def _finish(folder: Path, sweep: Sweep, results: Results) -> None:
    from diffprobe.results.plots import sweep_figures
    from diffprobe.results.style import save

    write_manifest(folder, {"protocol": sweep.protocol, "forward_passes": sweep.forward_passes}, sweep.ranks)
    results.save(folder)
    table = results.table()
    if len(table):
        write_text(folder / "summary.csv", summarise(table).to_csv(index=False))
        for name, figure in sweep_figures(table).items():
            save(figure, folder / name)
