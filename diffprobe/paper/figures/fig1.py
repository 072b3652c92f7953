"""Figure 1: features and posterior over noise levels, and clean against noisy input."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread

from diffprobe.datasets import open_data
from diffprobe.denoisers import Denoiser
from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.catalog import OpenModel
from diffprobe.paper.controls import with_controls
from diffprobe.paper.runs import ddpm, ddpmpp_seeds
from diffprobe.paper.shared_claims import clean_input_suffices, curves_peak_together, probe_rows
from diffprobe.results.drawing import compare, curve, tested_on
from diffprobe.results.pictures import mosaic, save_picture
from diffprobe.results.style import BLUE, GREEN, SIGMA, finish, panels
from diffprobe.results.table import select

IMAGES_SHOWN = 4


def sources(scale: Scale) -> list[Source]:
    both_probes = ["probe_accuracy", "posterior_accuracy"]  # one pass serves both
    clean = [
        ddpm(scale, "cifar10", metrics=both_probes),
        *ddpmpp_seeds(scale, "cifar10", "edm", metrics=both_probes),
        *ddpmpp_seeds(scale, "cifar10", "vp"),
        *_own_models(scale, "cifar100"),
    ]
    found = with_controls(clean)
    for dataset in ("cifar10", "cifar100"):
        found += _own_models(scale, dataset, inputs=["noisy"])
    return found


def _own_models(scale: Scale, dataset: str, **options: Any) -> list[Source]:
    return [*ddpmpp_seeds(scale, dataset, "edm", **options), *ddpmpp_seeds(scale, dataset, "vp", **options)]


@torch.no_grad()
def illustrate(open_model: OpenModel, sources: list[Source], folder: Path) -> None:
    """Panel (b): the first test images, then their posterior at each level."""
    denoiser = open_model(sources[0])
    assert isinstance(denoiser, Denoiser)
    options = sources[0].options or {}
    clean = open_data(options.get("data"), denoiser).test.samples(slice(IMAGES_SHOWN))
    columns = [clean]
    for sigma in denoiser.levels.grid(timesteps=options["timesteps"]):
        columns.append(denoiser(clean, sigma))
    save_picture(mosaic(torch.stack(columns, 1).flatten(0, 1), len(columns)), folder / "posteriors.png")


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    models = [rows for _, rows in table.groupby(["dataset", "model"])]
    models.sort(key=lambda rows: rows["timestep"].isna().all())  # the DDPM, whose posteriors are shown, comes first
    with_posterior = [rows for rows in models if len(select(rows, metric="posterior_accuracy"))]
    with_noisy_input = [rows for rows in models if len(select(rows, input="noisy"))]
    figure, axes = panels(4, 2, tested_on(table), (4.8, 2.8))
    for ax, rows in zip(axes[:2], with_posterior, strict=False):
        curve(ax, probe_rows(rows), "features, linear probe", BLUE)
        curve(ax, select(rows, metric="posterior_accuracy"), "posterior, MLP probe", GREEN)
        finish(ax, "Accuracy", f"(a) {_title(rows)}")
    for ax in axes[len(with_posterior) : 4]:
        ax.remove()
    whole_row = figure.add_subplot(axes[0].get_gridspec()[1, :])  # type: ignore[index]
    _posteriors(whole_row, folder, list(probe_rows(with_posterior[0])["sigma"]))
    for ax, letter, rows in zip(axes[4:], cycle("cd"), with_noisy_input):
        compare(ax, rows, "probe_accuracy", f"({letter}) {_title(rows)}")
    return figure


def _title(rows: pd.DataFrame) -> str:
    return f"{rows['model'].iloc[0]}, {rows['dataset'].iloc[0]}"


def _posteriors(ax: Axes, folder: Path, sigmas: list[float]) -> None:
    ax.imshow(imread(folder / "posteriors.png"), extent=(-0.5, len(sigmas) + 0.5, IMAGES_SHOWN, 0))
    ax.set_xticks(range(len(sigmas) + 1), ["input", *(f"{sigma:.2g}" for sigma in sigmas)], fontsize=7)
    ax.set(yticks=[], xlabel=SIGMA, frame_on=False)
    ax.grid(False)
    ax.set_title("(b) Posterior of a clean image", fontsize=10, loc="left")


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    yield from curves_peak_together(table)
    yield from clean_input_suffices(table)
