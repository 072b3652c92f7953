"""Figure 2: from memorization to generalization, over the size of the training set."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import chosen, exceeds, lies_within
from diffprobe.paper.runs import subset_curves
from diffprobe.paper.shared_claims import MEMORIZED, NOVEL, by_model, probe_rows, smallest_and_largest_subset
from diffprobe.results.drawing import curve
from diffprobe.results.style import PALETTE, finish, panels
from diffprobe.results.table import select


def sources(scale: Scale) -> list[Source]:
    return subset_curves(scale)


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    generated = select(table, metric="generalization_score")["n"].iloc[0]
    tested = probe_rows(table)["n"].iloc[0]
    counts = f"{generated:,} generated and {tested:,} test samples"
    figure, (scores, peaks) = panels(
        1, 2, f"{table['dataset'].iloc[0]}, {counts}. Bands are 95% intervals.", (4.4, 3.2)
    )
    for (model, rows), shade in zip(table.groupby("model", sort=False), cycle(PALETTE)):
        best = pd.concat([chosen(subset) for _, subset in probe_rows(rows).groupby("subset_size")])
        curve(scores, select(rows, metric="generalization_score"), model, shade, x="subset_size", mark=False)
        curve(peaks, best, model, shade, x="subset_size", mark=False)
    finish(scores, "Generalization score", "(a) Memorization to generalization")
    finish(peaks, "Peak probe accuracy", "(b) Representation")
    for ax in (scores, peaks):
        ax.set_xscale("log", base=2)
        ax.set_xlabel("Training images")
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table):
        smallest, largest = smallest_and_largest_subset(rows)
        memorized = lies_within(select(smallest, metric="generalization_score"), *MEMORIZED)
        generalizes = lies_within(select(largest, metric="generalization_score"), *NOVEL)
        has_better_peak = exceeds(chosen(probe_rows(largest)), chosen(probe_rows(smallest)))
        yield Claim("The smallest subset is memorized", where, memorized, rows)
        yield Claim("The largest subset generalizes", where, generalizes, rows)
        yield Claim("The largest subset has the better peak", where, has_better_peak, rows)
