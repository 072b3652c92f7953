"""From a figure's name to its folder: results, picture and verdicts."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import pandas as pd

from diffprobe.errors import InputError
from diffprobe.evaluation.ranks import default_device
from diffprobe.evaluation.results import Results, read_manifest, write_manifest
from diffprobe.evaluation.summary import over_seeds
from diffprobe.experiments.claims import verdicts
from diffprobe.experiments.cost import training_cost
from diffprobe.experiments.illustrations import ILLUSTRATIONS
from diffprobe.experiments.jobs import Measure, Scale
from diffprobe.experiments.runner import Runner, fits_of
from diffprobe.figures.style import save
from diffprobe.files import write_text


def describe(runner: Runner, measures: Sequence[Measure]) -> str:
    """The dry run: each job, whether it is done, and what training is left."""
    lines, left = [], 0.0
    for fit in fits_of(measures):
        samples, operations = training_cost(fit)
        left += operations * (not runner.finished(fit))
        state = "done" if runner.finished(fit) else "to do"
        lines.append(f"fit    {state:<6}{fit.name:<44}{samples:>13,} samples {operations / 1e12:>13,.1f} TFLOP")
    for measure in {measure.name: measure for measure in measures if measure.options is not None}.values():
        lines.append(f"sweep  {'done' if runner.finished(measure) else 'to do':<6}{measure.name}")
    cpu, gpu = (left / speed / 3600 for speed in (1e11, 1e14))
    rates = f"{cpu:,.2f} h at 100 GFLOP/s (two CPU cores), {gpu:,.2f} h at 100 TFLOP/s (one GPU)"
    return "\n".join([*lines, f"Training left: {left / 1e12:,.0f} TFLOP, or {rates}. Sweeps come on top."])


def run_shard(runner: Runner, measures: Sequence[Measure], index: int, count: int, jobs: int | None) -> None:
    """Every `count`-th run, and the sweeps that need no other shard's."""
    mine = fits_of(measures)[index::count]
    runner.train(mine, jobs)
    unique = list({measure.name: measure for measure in measures}.values())
    pretrained = [measure for measure in unique if not measure.fits][index::count]
    for measure in [m for m in unique if m.fits and set(m.fits) <= set(mine)] + pretrained:
        runner.measure(measure)


def gather(runner: Runner, name: str, measures: Sequence[Measure], scale: Scale) -> None:
    """Collects a figure's rows, and how they were made, in its own folder."""
    folder, results, protocols = runner.out / name, Results(), {}
    for measure in measures:
        results.add(runner.measure(measure).to_dict("records"))
        made = read_manifest(runner.folder(measure))
        protocols[measure.name] = made.get("protocol") or made.get("callbacks")
    results.folder = folder
    results.save()
    if name in ILLUSTRATIONS:
        ILLUSTRATIONS[name](runner, measures, folder)
    seconds = round(runner.seconds([*fits_of(measures), *measures]))
    write_manifest(
        folder, {"figure": name, "scale": scale.note, "seconds": seconds, "protocols": protocols}, default_device(), 1
    )


def draw(name: str, folder: Path) -> pd.DataFrame:
    """Draws a figure from its folder alone, and returns the verdicts."""
    table = Results(folder).table()
    if not len(table):
        raise InputError(f"there are no results in {folder}; run the figure without --plot_only")
    seeds, table = table["seed"].nunique(), over_seeds(table)
    note = read_manifest(folder).get("scale", "") + (f", {seeds} seeds" if seeds > 1 else ", one seed")
    figure = import_module(f"diffprobe.figures.{name}").draw(table, folder)
    figure.supxlabel(f"{note}. {figure.get_supxlabel()}", fontsize=8, color="#444444", wrap=True)
    save(figure, folder / name)
    outcome = verdicts(name, table)
    write_text(folder / "verdicts.csv", outcome.to_csv(index=False))
    return outcome
