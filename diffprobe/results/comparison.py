"""Variants side by side: each one's mean over its seeds, and its difference from a reference variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low, mode

import numpy as np
import pandas as pd

from diffprobe.errors import InputError, listed
from diffprobe.results.differences import Seeds, Uncertain, difference, holm, mean_over_seeds
from diffprobe.results.runs import MeasuredRun
from diffprobe.results.summary import can_compare, reported_row
from diffprobe.results.table import SEARCHED, Row, as_table, cell_text, identity_columns, lower_is_better, series
from diffprobe.results.variants import Variant, find_reference, group_variants

COLUMNS = [
    *("metric", "protocol", "variant", "seeds", "mean", "std", "ci_low", "ci_high"),
    *("difference", "difference_low", "difference_high", "p", "verdict", "sigma", "layer", "step"),
]
# These describe a model or a cell. All other columns of the identity say how it was measured.
_NO_PROTOCOL = ("model", "seed", "step", "sigma", "layer", "subset_size", "precision", "weights", "grid", SEARCHED)
_LEVEL = 0.05

Protocol = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class _Measured:
    """One run's series of one metric."""

    run: MeasuredRun
    rows: pd.DataFrame

    def rank(self) -> tuple[int, int]:
        """Of two measurements of one run, the later counts, and then the one with more cells."""
        return int(self.rows["step"].fillna(0).max()), len(self.rows)


@dataclass
class Comparison:
    """`table` has a row for each variant under each protocol. `curves` has all their cells, with each variant as a
    model and its runs as its seeds. `notes` say what a reader must know."""

    table: pd.DataFrame
    curves: pd.DataFrame
    notes: list[str]


def compare_runs(runs: Sequence[MeasuredRun], reference: str | Path | None = None) -> Comparison:
    if not runs:
        raise InputError("these results hold baselines alone, so there is no model to compare")
    variants = group_variants(runs)
    first = find_reference(variants, reference)
    notes: list[str] = []
    groups = _by_protocol([first, *(variant for variant in variants if variant is not first)], notes)
    lines = []
    cells = []
    for protocol, by_variant in groups.items():
        label = _protocol_in_words(protocol, list(groups))
        lines += [{"protocol": label} | line for line in _lines(by_variant, first)]
        notes += _warnings(by_variant, first, dict(protocol)["metric"], label)
        cells += _as_models(by_variant)
    table = pd.DataFrame(lines, columns=COLUMNS).astype({"step": "Int64"})
    return Comparison(table, as_table(cells), list(dict.fromkeys(notes)))


def _by_protocol(variants: Sequence[Variant], notes: list[str]) -> dict[Protocol, dict[Variant, list[_Measured]]]:
    """Each seed once. Numbers that were measured in different ways never meet."""
    found: dict[Protocol, dict[Variant, dict[object, _Measured]]] = {}
    for variant in variants:
        for measured in _series_of(variant, notes):
            by_seed = found.setdefault(_protocol_of(measured.rows), {}).setdefault(variant, {})
            earlier = by_seed.setdefault(measured.run.seeds, measured)
            kept, other = sorted([earlier, measured], key=_Measured.rank, reverse=True)
            by_seed[measured.run.seeds] = kept
            if other.rows["value"].tolist() != kept.rows["value"].tolist():
                notes.append(f"{other.run.folder} is left out where {kept.run.folder} has the same settings and seed.")
    return {
        protocol: {variant: list(by_seed.values()) for variant, by_seed in by_variant.items()}
        for protocol, by_variant in found.items()
    }


def _series_of(variant: Variant, notes: list[str]) -> Iterator[_Measured]:
    for run in variant.runs:
        for rows in series(run.rows):
            if can_compare(rows):
                yield _Measured(run, rows)
            else:
                notes.append(f"{run.folder} has rows that were edited or lack bootstrap.npz, and those are left out.")


def _protocol_of(rows: pd.DataFrame) -> Protocol:
    own = rows.iloc[0]
    texts = {name: cell_text(own[name]) for name in [*identity_columns(rows, without=_NO_PROTOCOL), "revision"]}
    return tuple(sorted((name, text) for name, text in texts.items() if text))


def _protocol_in_words(protocol: Protocol, protocols: Sequence[Protocol]) -> str:
    """What sets it apart from the others of its metric."""
    metric = ("metric", dict(protocol)["metric"])
    peers = [set(other) for other in protocols if metric in other]
    return ", ".join(f"{name}={text}" for name, text in protocol if not all((name, text) in peer for peer in peers))


def _lines(by_variant: dict[Variant, list[_Measured]], reference: Variant) -> list[Row]:
    """None for a metric that chooses no cell, since its best test value would flatter the noisiest variant."""
    chosen = {}
    for variant, runs in by_variant.items():
        cells = [reported_row(each.rows) for each in runs]
        if all(cell is not None for cell in cells):
            chosen[variant] = pd.DataFrame(cells)
    lines = {variant: _line(variant, cells) for variant, cells in chosen.items()}
    if reference not in chosen:
        return [line | {"verdict": "not compared"} for line in lines.values()]
    lines[reference]["verdict"] = "reference"
    gaps = {
        each: difference(_seeds(chosen[each]), _seeds(chosen[reference])) for each in chosen if each is not reference
    }
    for (variant, gap), p in zip(gaps.items(), holm([gap.p_value() for gap in gaps.values()]), strict=True):
        low, high = gap.interval()
        verdict = _verdict(gap, p, chosen[variant], chosen[reference])
        lines[variant] |= {"difference": gap.value, "difference_low": low, "difference_high": high}
        lines[variant] |= {"p": p, "verdict": verdict}
    return list(lines.values())


def _seeds(cells: pd.DataFrame) -> Seeds:
    return Seeds(cells["value"].to_numpy(float), np.stack(list(cells["replicates"])).astype(float))


def _line(variant: Variant, cells: pd.DataFrame) -> Row:
    """`cells` has each run's chosen one. The line names their middle level and step, and their commonest layer."""
    mean = mean_over_seeds(_seeds(cells))
    low, high = mean.interval()
    if len(cells) == 1:
        low, high = cells[["ci_low", "ci_high"]].iloc[0]
    line = {"metric": cells["metric"].iloc[0], "variant": variant.name, "seeds": len(cells)}
    line |= {"mean": mean.value, "std": cells["value"].std(), "ci_low": low, "ci_high": high}
    for name, typical in (("sigma", median_low), ("layer", mode), ("step", median_low)):
        if cells[name].notna().all():
            line[name] = typical(cells[name])
    return line


def _verdict(gap: Uncertain, p: float, cells: pd.DataFrame, of_reference: pd.DataFrame) -> str:
    """`p` has been adjusted for the number of variants, and the interval has not."""
    if p >= _LEVEL:
        return "not clear among this many variants" if abs(gap.value) > gap.margin() else "no clear difference"
    verdict = "better" if (gap.value < 0) == lower_is_better(cells) else "worse"
    return verdict if min(len(cells), len(of_reference)) > 1 else f"{verdict}, for one seed"


def _warnings(by_variant: dict[Variant, list[_Measured]], reference: Variant, metric: str, label: str) -> list[str]:
    what = f"{metric} ({label})" if label else metric
    notes = []
    if reference not in by_variant:
        names = listed((variant.name for variant in by_variant), 120)
        notes.append(f"The reference has no {what}, so there {names} is not compared with it.")
    for variant, runs in by_variant.items():
        steps = sorted({each.rank()[0] for each in runs})
        if len(steps) > 1:
            notes.append(f"The runs of {variant.name} end at different steps, from {steps[0]:,} to {steps[-1]:,}.")
    everything = [each for runs in by_variant.values() for each in runs]
    if len({(each.rows["sigma"].nunique(), each.rows["layer"].nunique()) for each in everything}) > 1:
        notes.append(f"For {what}, some runs had more levels or layers to choose from than others.")
    contents = {each.run.data.get(each.rows["dataset"].iloc[0]) for each in everything}
    if len(contents - {None}) > 1:
        notes.append(f"For {what}, the runs' data have one name, but differ in their samples or their resolution.")
    return notes


def _as_models(by_variant: dict[Variant, list[_Measured]]) -> list[Row]:
    cells = []
    for variant, runs in by_variant.items():
        for number, each in enumerate(runs):
            cells += each.rows.assign(model=variant.name, seed=number).to_dict("records")
    return cells
