"""Figure 9: the exact CSNR against Theorem 1."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.denoisers import PAPER_SIGMAS
from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import tracks
from diffprobe.paper.runs import LARGER_MIXTURE, mixture_arguments, mixture_name
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels
from diffprobe.results.table import select

SIGMAS = sorted({*PAPER_SIGMAS, 0.04, 0.09, 0.2, 0.36, 0.43, 0.5, 0.7, 0.85, 1.4})
# Each row of panels varies one parameter.
MIXTURES = [
    *(replace(LARGER_MIXTURE, n=n) for n in (20, 50, 100)),
    *(replace(LARGER_MIXTURE, d=d) for d in (2, 5, 10)),
    *(replace(LARGER_MIXTURE, classes=classes) for classes in (3, 5, 8)),
    *(replace(LARGER_MIXTURE, delta=delta) for delta in (0.1, 0.2, 0.4)),
]


def sources(scale: Scale) -> list[Source]:
    found = []
    for mixture in MIXTURES:
        data = mixture_arguments(mixture) | {"train_size": 100, "test_size": 2400, "test_sets": 1}
        options = {"data": "molrg", "data_args": data, "sigmas": SIGMAS, "metrics": ["csnr"], "baselines": ["theory"]}
        found.append(Source("theory/csnr", mixture, options, dataset_name=mixture_name(mixture)))
    return found


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(len(MIXTURES) // 3, 3, tested_on(table), (3.7, 2.5))
    for ax, name in zip(axes, map(mixture_name, MIXTURES), strict=True):
        compare(ax, select(table, dataset=name), "csnr", name)
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for dataset, rows in table.groupby("dataset", sort=False):
        finding = tracks(select(rows, model="theory/theorem1"), select(rows, model="theory/optimal_posterior"))
        yield Claim("Theorem 1 tracks the exact CSNR", dataset, finding)
