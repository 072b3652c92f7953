"""Figure 6: one shared network against separate DAEs."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import exceeds
from diffprobe.paper.controls import with_controls
from diffprobe.paper.runs import ddpmpp_seeds, vp_daes
from diffprobe.paper.shared_claims import diffusion_beats_daes
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels
from diffprobe.results.table import select

REFERENCE_SIGMA = 0.06
DIFFUSION = "diffusion (VP)"


def sources(scale: Scale) -> list[Source]:
    distances = {"metrics": ["swd", "cka"], "reference_sigma": REFERENCE_SIGMA}
    found = []
    for dataset in ("cifar10", "cifar100"):
        found += with_controls(ddpmpp_seeds(scale, dataset, "vp")) + vp_daes(scale, dataset)
        found += ddpmpp_seeds(scale, dataset, "vp", **distances) + vp_daes(scale, dataset, **distances)
    return found


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    caption = (
        f"Distances are to the features at sigma {REFERENCE_SIGMA}. {tested_on(select(table, metric='probe_accuracy'))}"
    )
    figure, axes = panels(table["dataset"].nunique(), 3, caption)
    for row, (dataset, rows) in enumerate(table.groupby("dataset", sort=False)):
        accuracy, swd, cka = axes[3 * row : 3 * row + 3]
        compare(accuracy, rows, "probe_accuracy", dataset)
        # Both are best at the reference level by construction, so nothing is marked.
        compare(swd, rows, "swd", dataset, mark=False)
        compare(cka, rows, "cka", dataset, mark=False)
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for dataset, rows in table.groupby("dataset", sort=False):
        yield diffusion_beats_daes(rows, DIFFUSION)
        elsewhere = rows[rows["sigma"] != REFERENCE_SIGMA]
        daes = select(elsewhere, model="dae")
        diffusion = select(elsewhere, model=DIFFUSION)
        by_swd = exceeds(select(daes, metric="swd"), select(diffusion, metric="swd"))
        by_cka = exceeds(select(diffusion, metric="cka"), select(daes, metric="cka"))
        yield Claim("Diffusion features move less, by SWD", dataset, by_swd, diffusion)
        yield Claim("Diffusion features move less, by CKA", dataset, by_cka, diffusion)
