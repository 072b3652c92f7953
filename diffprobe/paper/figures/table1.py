"""Table 1: remedies for the DAE at the lowest noise level, beside the paper's numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import all_of, exceeds
from diffprobe.paper.controls import control, judged_beside
from diffprobe.paper.runs import NETWORK, swept
from diffprobe.results.style import panels
from diffprobe.results.table import select

SIGMA = 0.002
DROPOUT = f"{NETWORK}.init_args.dropout"
VANILLA = {
    f"{NETWORK}.class_path": "NCSNpp",
    DROPOUT: 0.0,
    "model.class_path": "Diffusion",
    "model.init_args.preconditioning": "x0",
    "model.init_args.sigmas": [SIGMA],
}
# Every row may fail, so a diffusion model with the same network and budget shows what could have been learned.
PEER = "Diffusion (EDM)"
ON_ALL_LEVELS = {"model.init_args.preconditioning": "edm", "model.init_args.sigmas": None}


@dataclass(frozen=True)
class Remedy:
    """A row of the table: its `changes` to the vanilla DAE's config, and the accuracy that the paper prints."""

    name: str
    label: str
    changes: dict[str, Any]
    accuracy_in_paper: float


REMEDIES = [
    Remedy("Vanilla DAE", "vanilla", {}, 0.323),
    Remedy("+ dropout 0.5", "dropout0.5", {DROPOUT: 0.5}, 0.353),
    Remedy("+ dropout 0.9", "dropout0.9", {DROPOUT: 0.9}, 0.364),
    Remedy("+ dropout 0.95", "dropout0.95", {DROPOUT: 0.95}, 0.381),
    Remedy("+ EDM preconditioning", "edm", {"model.init_args.preconditioning": "edm"}, 0.492),
    Remedy("+ multi-level noise", "multi-level", {"model.init_args.sigmas": [SIGMA, 0.012, 0.102]}, 0.586),
]


def sources(scale: Scale) -> list[Source]:
    found = []
    for remedy in REMEDIES:
        run = scale.image_run(f"table1-{remedy.label}", "cifar10/dae", "cifar10", VANILLA | remedy.changes)
        found.append(swept(remedy.name, run, scale, sigmas=[SIGMA]))
    peer = scale.image_run("table1-diffusion", "cifar10/dae", "cifar10", VANILLA | ON_ALL_LEVELS)
    return [*found, swept(PEER, peer, scale, sigmas=[SIGMA]), control(swept(PEER, peer, scale, sigmas=scale.sigmas))]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    first = table.iloc[0]
    caption = f"NCSN++ on {first['dataset']} at sigma {SIGMA}, {first['n']:,} test samples, 95% intervals."
    figure, (ax,) = panels(1, 1, caption, (6.4, 2.3))
    cells = [_line(table, remedy.name, f"{100 * remedy.accuracy_in_paper:.1f}") for remedy in REMEDIES]
    if len(select(table, model=PEER)):
        cells.append(_line(table, PEER, ""))
    header = ["Modification", "Paper (%)", "Measured (%)", "Interval"]
    widths = [0.38, 0.18, 0.22, 0.22]
    grid = ax.table(cells, colLabels=header, colWidths=widths, cellLoc="left", colLoc="left", bbox=Bbox.unit())
    rules = {0: "TB", len(cells): "B"}
    for (row, _), cell in grid.get_celld().items():
        cell.visible_edges = rules.get(row, "")
    ax.set_axis_off()
    return figure


def _line(table: pd.DataFrame, model: str, in_paper: str) -> list[str]:
    percent = 100 * select(table, model=model)[["value", "ci_low", "ci_high"]].iloc[0]
    return [model, in_paper, f"{percent['value']:.1f}", f"{percent['ci_low']:.1f} to {percent['ci_high']:.1f}"]


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    return judged_beside(select(table, model=PEER), _remedies_help(table))


def _remedies_help(table: pd.DataFrame) -> Iterator[Claim]:
    rows = [select(table, model=remedy.name) for remedy in REMEDIES]
    for remedy, own in zip(REMEDIES[1:], rows[1:], strict=True):
        yield Claim("It beats the vanilla DAE", remedy.name, exceeds(own, rows[0]))
    steps = [exceeds(later, earlier) for earlier, later in pairwise(rows)]
    yield Claim("Each row beats the one before", "all six", all_of(steps))
