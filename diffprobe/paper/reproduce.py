"""From a figure's module to its folder: results, picture and verdicts."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from diffprobe.errors import InputError
from diffprobe.paper.catalog import FigureModule
from diffprobe.paper.controls import controlled, without_controls
from diffprobe.paper.jobs import Source, runs_of, sweeps_of
from diffprobe.paper.runner import Runner
from diffprobe.paper.scale import Scale
from diffprobe.results.csv_files import write_csv
from diffprobe.results.manifest import read_manifest, write_manifest
from diffprobe.results.seeds import over_seeds
from diffprobe.results.store import Results
from diffprobe.results.style import plain, save, set_caption
from diffprobe.results.summary import can_compare
from diffprobe.results.table import REFERENCE_PREFIXES, Row, is_reference, row_key
from diffprobe.runtime.ranks import Ranks


def run_shard(runner: Runner, sources: Sequence[Source], index: int, count: int, at_once: int | None) -> None:
    """Every `count`-th run, the sweeps that need no other shard's runs, and every `count`-th that needs none."""
    own_runs = runs_of(sources)[index::count]
    runner.train(own_runs, at_once)
    own_names = {run.name for run in own_runs}
    sweeps = sweeps_of(sources)
    for source in sweeps:
        if source.runs and all(run.name in own_names for run in source.runs):
            runner.rows(source)
    for source in [source for source in sweeps if not source.runs][index::count]:
        runner.rows(source)


def gather(figure: FigureModule, scale: Scale, runner: Runner, folder: Path) -> None:
    """Collects a figure's rows, and how they were made, in its own folder."""
    sources = figure.sources(scale)
    results = Results()
    earlier: dict[str, tuple[Source, Row]] = {}
    protocols = {}
    devices = set()
    for source in sources:
        rows = runner.rows(source).to_dict("records")
        _require_own_rows(source, rows, earlier)
        results.add(rows)
        manifest = read_manifest(runner.folder(source))
        protocols[source.name] = manifest.get("protocol") or manifest.get("callbacks")
        devices.add(manifest["hardware"]["device"])
    results.save(folder)
    if figure.illustrate:
        figure.illustrate(runner.open_model, sources, folder)
    content = {"figure": figure.name, "scale": scale.note, "protocols": protocols}
    write_manifest(folder, content | {"measured_on": sorted(devices)}, Ranks())


def _require_own_rows(source: Source, rows: list[Row], earlier: dict[str, tuple[Source, Row]]) -> None:
    """One model's rows must not replace another's. Several sources may well measure the same baseline."""
    for row in rows:
        owner, first = earlier.setdefault(row_key(row), (source, row))
        is_reference = row["model"].startswith(REFERENCE_PREFIXES)
        is_same_baseline = is_reference and math.isclose(row["value"], first["value"], rel_tol=0.01)
        if owner.model_id != source.model_id and not is_same_baseline:
            raise InputError(
                f"{owner.name} and {source.name} both have rows called {row['model']!r}; "
                "give each a model_name or a dataset_name of its own"
            )


def draw(figure: FigureModule, folder: Path) -> pd.DataFrame:
    """Draws a figure from its folder alone, and returns the verdicts."""
    table = Results.read(folder).table()
    if not len(table):
        raise InputError(f"there are no results in {folder}; run the figure without --plot_only")
    if not can_compare(table):
        raise InputError(
            f"{folder} lacks its bootstrap.npz, or its results.csv was edited; run the figure without --plot_only"
        )
    seeds = _seeds_in_words(table)
    table = over_seeds(table)
    picture = figure.draw(without_controls(table), folder)
    scale = plain(read_manifest(folder).get("scale", ""))
    set_caption(picture, f"{scale}, {seeds}. {picture.get_supxlabel()}")
    save(picture, folder / figure.name)
    outcome = verdicts(figure, table)
    write_csv(folder / "verdicts.csv", outcome)
    return outcome


def _seeds_in_words(table: pd.DataFrame) -> str:
    counts = table[~is_reference(table)].groupby(["dataset", "model"])["seed"].nunique()
    if not (counts > 1).any():
        return "one seed"
    return f"{counts.max()} seeds" if counts.nunique() == 1 else f"up to {counts.max()} seeds"


def verdicts(figure: FigureModule, table: pd.DataFrame) -> pd.DataFrame:
    claims = controlled(figure.claims(without_controls(table)) if figure.claims else [], table)
    lines = [(claim.text, claim.tested_on, claim.finding.verdict, claim.finding.evidence) for claim in claims]
    return pd.DataFrame(lines, columns=["claim", "tested_on", "verdict", "evidence"])
