"""Figure 5: accuracy and CSNR on real images, diffusion against DAEs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.controls import judged_beside, with_controls
from diffprobe.paper.runs import dae_runs, ddpm, ddpmpp_seeds, own_ddpm, swept, vp_daes
from diffprobe.paper.shared_claims import curves_peak_together, diffusion_beats_daes
from diffprobe.results.drawing import compare, tested_on
from diffprobe.results.style import panels


def sources(scale: Scale) -> list[Source]:
    """The DAEs' peer has their network and budget, which a pretrained model does not."""
    found = with_controls(_diffusion_models(scale)) + _daes(scale)
    return found + _diffusion_models(scale, metrics=["csnr"]) + _daes(scale, metrics=["csnr"])


def _diffusion_models(scale: Scale, **options: Any) -> list[Source]:
    pretrained = [ddpm(scale, "cifar10", **options)] if scale.pretrained else []
    if scale.fig5_shares_vp_runs:
        return [*ddpmpp_seeds(scale, "cifar10", "vp", **options), *pretrained]
    return [own_ddpm(scale, "cifar10", **options), *pretrained]


def _daes(scale: Scale, **options: Any) -> list[Source]:
    if scale.fig5_shares_vp_runs:
        return vp_daes(scale, "cifar10", **options)
    runs = dae_runs(scale, "ddpm-dae", "cifar10/ddpm", "cifar10", "timesteps", scale.dae_timesteps)
    return [swept("dae", runs, scale, **options)]


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    groups = list(table.groupby(table["step"].notna()))  # a pretrained model has no step, and its own row
    figure, axes = panels(len(groups), 2, tested_on(table), (4.6, 3.1))
    for row, (is_trained_here, rows) in enumerate(groups):
        title = f"{rows['dataset'].iloc[0]}, {'same network and budget' if is_trained_here else 'pretrained'}"
        compare(axes[2 * row], rows, "probe_accuracy", f"(a) {title}")
        compare(axes[2 * row + 1], rows, "csnr", f"(b) {title}")
    return figure


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    is_dae = table["model"] == "dae"
    peer = table[~is_dae & table["step"].notna()]
    yield from curves_peak_together(table[~is_dae])
    yield from judged_beside(peer, curves_peak_together(table[is_dae]))
    yield diffusion_beats_daes(table, peer["model"].iloc[0])
