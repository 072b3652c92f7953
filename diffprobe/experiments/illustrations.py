"""The two panels that show posteriors instead of numbers. Their data are stored beside the results table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from diffprobe.datasets import open_data
from diffprobe.denoisers import OptimalPosterior
from diffprobe.experiments.jobs import Measure
from diffprobe.experiments.runner import Runner
from diffprobe.figures.pictures import mosaic, save_picture
from diffprobe.files import write_text


@torch.no_grad()
def posterior_images(runner: Runner, measures: Sequence[Measure], folder: Path) -> None:
    """Figure 1b: the first four test images, then their posterior at each level."""
    denoiser, options = runner.denoiser(measures[0]), measures[0].options or {}
    clean = open_data(options.get("data"), denoiser).test.samples(slice(4))
    columns = [clean, *(denoiser(clean, sigma) for sigma in denoiser.levels.grid(timesteps=options["timesteps"]))]
    save_picture(mosaic(torch.stack(columns, 1).flatten(0, 1), len(columns)), folder / "posteriors.png")


@torch.no_grad()
def posterior_points(runner: Runner, measures: Sequence[Measure], folder: Path) -> None:
    """Figure 3: posteriors in the coordinates of U1, U2 and U3, seen along (1, 1, 1)."""
    trained = [runner.denoiser(measure) for measure in measures]
    data = open_data(None, trained[0])
    assert data.mixture
    test = data.test.take(slice(240))
    plane = torch.tensor([[1.0, -1, 0], [1, 1, -2]])
    view = (plane / plane.norm(dim=1, keepdim=True)) @ data.mixture.bases[:, :, 0].float()
    parts = []
    for denoiser in (OptimalPosterior(data.mixture), *trained):
        for sigma in trained[-1].levels.grid():
            x, y = view @ denoiser(test.samples(), sigma).T
            parts.append(
                pd.DataFrame({"model": denoiser.provenance.name, "sigma": sigma, "label": test.targets, "x": x, "y": y})
            )
    write_text(folder / "points.csv", pd.concat(parts).to_csv(index=False, float_format="%.3g"))


ILLUSTRATIONS = {"fig1": posterior_images, "fig3": posterior_points}
