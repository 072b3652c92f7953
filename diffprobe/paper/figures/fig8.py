"""Figure 8: clean against noisy input for DDPMs."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.controls import with_controls
from diffprobe.paper.runs import ddpm
from diffprobe.paper.shared_claims import by_model, clean_input_suffices
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels


def sources(scale: Scale) -> list[Source]:
    levels = {"timesteps": None, "sigmas": scale.fig8_sigmas} if scale.fig8_sigmas else {}
    found = []
    for dataset in ("cifar10", "flowers102"):
        found += [*with_controls([ddpm(scale, dataset, **levels)]), ddpm(scale, dataset, inputs=["noisy"], **levels)]
    return found


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    groups = list(by_model(table))
    figure, axes = panels(1, len(groups), tested_on(table), (4.6, 3.3))
    for ax, (where, rows) in zip(axes, groups, strict=True):
        compare(ax, rows, "probe_accuracy", where)
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    return clean_input_suffices(table)
