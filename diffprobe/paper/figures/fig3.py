"""Figure 3: MoLRG posteriors, projected to the plane."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch.nn import functional as F

from diffprobe.configs import merged
from diffprobe.datasets import open_data
from diffprobe.denoisers import Denoiser, OptimalPosterior
from diffprobe.paper import Claim, Run, Scale, Source
from diffprobe.paper.catalog import OpenModel
from diffprobe.paper.runs import PAPER_MIXTURE, molrg_run
from diffprobe.paper.shared_claims import csnr_peaks
from diffprobe.results.csv_files import write_csv
from diffprobe.results.drawing import legend_name
from diffprobe.results.style import PALETTE, RED, panels
from diffprobe.results.table import select

TIMESTEPS = [1, 20, 80, 200, 260]
POINTS_SHOWN = 240


def sources(scale: Scale) -> list[Source]:
    """The paper draws t = 200, which its own grid of DAEs leaves out. So this figure trains its own."""
    options = {"timesteps": TIMESTEPS, "metrics": ["probe_accuracy", "csnr"]}
    diffusion = molrg_run(scale, "diffusion", PAPER_MIXTURE, scale.seeds[0])
    usual_daes = molrg_run(scale, "dae", PAPER_MIXTURE, scale.seeds[0])
    changes = {"model.init_args.timesteps": TIMESTEPS, "probe": None, "csnr": None}
    daes = Run("molrg/fig3-dae", merged(usual_daes.config, changes))
    return [Source(diffusion.label, diffusion, options | {"baselines": ["theory"]}), Source(daes.label, daes, options)]


@torch.no_grad()
def illustrate(open_model: OpenModel, sources: list[Source], folder: Path) -> None:
    """Posteriors in the coordinates of U1, U2 and U3, seen along (1, 1, 1)."""
    diffusion, daes = map(open_model, sources)
    assert isinstance(daes, Denoiser)
    test = open_data(None, diffusion).test.take(slice(POINTS_SHOWN))
    plane = torch.tensor([[1.0, -1, 0], [1, 1, -2]])
    view = F.normalize(plane) @ PAPER_MIXTURE.bases[:, :, 0].float()
    clouds = []
    for denoiser in (OptimalPosterior(PAPER_MIXTURE), diffusion, daes):
        for sigma in daes.levels.grid():
            x, y = view @ denoiser(test.samples(), sigma).T
            name = denoiser.provenance.name
            clouds.append(pd.DataFrame({"model": name, "sigma": sigma, "label": test.targets, "x": x, "y": y}))
    write_csv(folder / "points.csv", pd.concat(clouds), float_format="%.3g")


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    points = pd.read_csv(folder / "points.csv")
    caption = "Posteriors of clean test samples, coloured by class. The red frame marks each row's highest CSNR."
    columns = points["sigma"].nunique()
    figure, axes = panels(points["model"].nunique(), columns, caption, (2.1, 2.25))
    for row, (model, clouds) in enumerate(points.groupby("model", sort=False)):
        accuracy = select(table, model=model, metric="probe_accuracy")["value"].to_numpy()
        csnr = select(table, model=model, metric="csnr")["value"].to_numpy()
        axes[row * columns].set_ylabel(legend_name(model))
        for column, (sigma, cloud) in enumerate(clouds.groupby("sigma")):
            ax = axes[row * columns + column]
            _cloud(ax, cloud, is_framed=column == csnr.argmax())
            ax.set_title(f"$\\sigma$ = {sigma:.3g}\nacc. {accuracy[column]:.3f}, CSNR {csnr[column]:.1f}", fontsize=9)
    return figure


def _cloud(ax: Axes, cloud: pd.DataFrame, is_framed: bool) -> None:
    ax.scatter(cloud["x"], cloud["y"], c=[PALETTE[label] for label in cloud["label"]], s=6, alpha=0.7, linewidths=0)
    reach = 1.05 * cloud[["x", "y"]].abs().to_numpy().max()
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[], aspect="equal")
    if is_framed:
        ax.spines[:].set(visible=True, color=RED, linewidth=2)
    else:
        ax.spines[:].set(visible=True, color="#BBBBBB", linewidth=0.8)


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    return csnr_peaks(table)
