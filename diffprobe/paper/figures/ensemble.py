"""Beyond the paper: an ensemble over neighbouring levels, with and without wrong training labels."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.checks import chosen, exceeds
from diffprobe.paper.controls import control
from diffprobe.paper.runs import ddpm
from diffprobe.paper.shared_claims import probe_rows
from diffprobe.results.drawing import curve, tested_on
from diffprobe.results.style import BLUE, PURPLE, finish, panels
from diffprobe.results.table import select

LABEL_NOISE = (0.0, 0.2, 0.4)


def sources(scale: Scale) -> list[Source]:
    metrics = ["probe_accuracy", "ensemble_accuracy"]
    found = [ddpm(scale, "cifar10", metrics=metrics, label_noise=noise) for noise in LABEL_NOISE]
    return [*found, control(found[0])]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    figure, axes = panels(1, table["label_noise"].nunique(), f"{table['model'].iloc[0]}, {tested_on(table)}")
    for ax, (noise, rows) in zip(axes, table.groupby("label_noise"), strict=True):
        curve(ax, select(rows, metric="probe_accuracy"), "one level", BLUE)
        curve(ax, select(rows, metric="ensemble_accuracy"), "three neighbouring levels", PURPLE)
        finish(ax, "Accuracy", f"{noise:.0%} wrong labels")
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    for (noise, model), rows in table.groupby(["label_noise", "model"]):
        finding = exceeds(chosen(select(rows, metric="ensemble_accuracy")), chosen(probe_rows(rows)))
        yield Claim("An ensemble beats the best single level", f"{model}, {noise:.0%} wrong labels", finding, rows)
