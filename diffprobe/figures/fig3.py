"""Figure 3: MoLRG posteriors, projected to the plane."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.evaluation.summary import select
from diffprobe.figures.style import NAMES, PALETTE, panels


def draw(table: pd.DataFrame, folder: Path) -> Figure:
    models = list(pd.read_csv(folder / "points.csv").groupby("model", sort=False))
    caption = "Posteriors of clean test samples, coloured by class. The red frame marks each row's highest CSNR."
    figure, axes = panels(len(models), models[0][1]["sigma"].nunique(), caption, (2.1, 2.25))
    spots = iter(axes)
    for model, points in models:
        accuracy, csnr = (select(table, model=model, metric=metric) for metric in ("probe_accuracy", "csnr"))
        for column, (sigma, cloud) in enumerate(points.groupby("sigma")):
            ax, best = next(spots), column == csnr["value"].argmax()
            ax.scatter(
                cloud["x"], cloud["y"], c=[PALETTE[label] for label in cloud["label"]], s=6, alpha=0.7, linewidths=0
            )
            reach = 1.05 * cloud[["x", "y"]].abs().to_numpy().max()
            ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[], aspect="equal")
            numbers = f"acc. {accuracy['value'].iloc[column]:.3f}, CSNR {csnr['value'].iloc[column]:.1f}"
            ax.set_title(f"$\\sigma$ = {sigma:.3g}\n{numbers}", fontsize=9)
            ax.set_ylabel(NAMES.get(model, model) * (column == 0))
            ax.spines[:].set(visible=True, color="#D00000" if best else "#BBBBBB", linewidth=2 if best else 0.8)
    return figure
