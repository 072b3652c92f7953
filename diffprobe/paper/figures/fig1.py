"""Figure 1: features and posterior over noise levels, and clean against noisy input."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread

from diffprobe.datasets import open_data
from diffprobe.denoisers import Denoiser
from diffprobe.paper import Claim, Scale, Source
from diffprobe.paper.catalog import OpenModel
from diffprobe.paper.runs import BOTH_INPUTS, ddpm, ddpmpp
from diffprobe.paper.shared_claims import clean_input_suffices, curves_peak_together
from diffprobe.results.drawing import compare, curve, tested_on
from diffprobe.results.pictures import mosaic, save_picture
from diffprobe.results.style import BLUE, GREEN, SIGMA, finish, panels
from diffprobe.results.table import select

IMAGES_SHOWN = 4


def sources(scale: Scale) -> list[Source]:
    found = [ddpm(scale, "cifar10", metrics=["probe_accuracy", "posterior_accuracy"])]
    for dataset in ("cifar10", "cifar100"):
        for preconditioning in ("edm", "vp"):
            found.append(ddpmpp(scale, dataset, preconditioning, inputs=BOTH_INPUTS))
    return found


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
    first_model = select(table, metric="posterior_accuracy")["model"].iloc[0]
    first = select(table, model=first_model)
    others = list(table[table["model"] != first_model].groupby(["dataset", "model"], sort=False))
    figure, axes = panels(1 + len(others) // 2, 2, tested_on(table), (4.8, 3.0))
    curve(axes[0], select(first, metric="probe_accuracy"), "features, linear probe", BLUE)
    curve(axes[0], select(first, metric="posterior_accuracy"), "posterior, MLP probe", GREEN)
    finish(axes[0], "Accuracy", f"(a) {first_model}, {first['dataset'].iloc[0]}")
    _posteriors(axes[1], folder, list(first["sigma"].unique()))
    for ax, letter, ((dataset, model), rows) in zip(axes[2:], cycle("cd"), others):
        compare(ax, rows, "probe_accuracy", f"({letter}) {model}, {dataset}")
    return figure


def _posteriors(ax: Axes, folder: Path, sigmas: list[float]) -> None:
    ax.imshow(imread(folder / "posteriors.png"), extent=(-0.5, len(sigmas) + 0.5, IMAGES_SHOWN, 0))
    ax.set_xticks(range(len(sigmas) + 1), ["input", *(f"{sigma:.2g}" for sigma in sigmas)], fontsize=7)
    ax.set(yticks=[], xlabel=SIGMA, frame_on=False)
    ax.grid(False)
    ax.set_title("(b) Posterior of a clean image", fontsize=10, loc="left")


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    yield from curves_peak_together(table)
    yield from clean_input_suffices(table)
