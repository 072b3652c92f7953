"""Figure 5: accuracy and CSNR on real images, diffusion against DAEs."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.runs import dae_runs, ddpm, own_ddpm, swept
from diffprobe.paper.shared_claims import curves_peak_together, diffusion_beats_daes
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels

METRICS = ["probe_accuracy", "csnr"]


def sources(scale: Scale) -> list[Source]:
    """The DAEs' peer has their network and budget, which a pretrained model does not."""
    daes = dae_runs(scale, "ddpm-dae", "cifar10/ddpm", "cifar10", "timesteps", scale.dae_timesteps)
    found = [own_ddpm(scale, "cifar10", metrics=METRICS), swept("dae", daes, scale, metrics=METRICS)]
    if scale.pretrained:
        found.append(ddpm(scale, "cifar10", metrics=METRICS))
    return found


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    groups = list(table.groupby(table["step"].notna()))  # a pretrained model has no step, and its own row
    figure, axes = panels(len(groups), 2, tested_on(table), (4.6, 3.1))
    for row, (is_trained_here, rows) in enumerate(groups):
        title = f"{rows['dataset'].iloc[0]}, {'same network and budget' if is_trained_here else 'pretrained'}"
        compare(axes[2 * row], rows, "probe_accuracy", f"(a) {title}")
        compare(axes[2 * row + 1], rows, "csnr", f"(b) {title}")
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    yield from curves_peak_together(table)
    yield diffusion_beats_daes(table, "ddpm")
