"""Figure 7: the whole curve for each size of the training set."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import has_shape
from diffprobe.paper.runs import subset_curves
from diffprobe.paper.shared_claims import by_model, probe_rows, smallest_and_largest_subset
from diffprobe.results.drawing import axis_label, curve, tested_on
from diffprobe.results.style import finish, panels, ramp


def sources(scale: Scale) -> list[Source]:
    return subset_curves(scale)


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    probes = probe_rows(table)
    figure, axes = panels(1, probes["model"].nunique(), f"{probes['dataset'].iloc[0]}, {tested_on(probes)}", (4.8, 3.6))
    for ax, (model, rows) in zip(axes, probes.groupby("model", sort=False), strict=True):
        subsets = list(rows.groupby("subset_size"))
        for (size, line), shade in zip(subsets, ramp(len(subsets)), strict=True):
            curve(ax, line, f"{size:,}", shade)
        finish(ax, axis_label(rows), model, legend=False)
        ax.sharey(axes[0])
    axes[-1].legend(
        title="Training images", fontsize=8, title_fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    axes[0].set_ylim(probes["ci_low"].min() - 0.005, probes["ci_high"].max() + 0.005)
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for where, rows in by_model(table):
        smallest, largest = smallest_and_largest_subset(probe_rows(rows))
        yield Claim("The smallest subset's curve is flat", where, has_shape(smallest, "flat"), rows)
        yield Claim("The largest subset's curve is unimodal", where, has_shape(largest), rows)
