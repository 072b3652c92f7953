"""A run's pictures, as files and in TensorBoard."""

import numpy as np
import pandas as pd
from lightning.pytorch import Trainer
from matplotlib.image import imread
from torch import Tensor

from diffprobe.callbacks.trainer_state import results_folder, writers
from diffprobe.results.grids import as_pixels
from diffprobe.results.pictures import mosaic, save_picture
from diffprobe.results.plots import history, sweep_figures
from diffprobe.results.style import save
from diffprobe.results.table import has_history


def show_images(trainer: Trainer, name: str, images: Tensor, columns: int, step: int) -> None:
    """Images (N, C, H, W) in [-1, 1], as NAME.png."""
    if trainer.is_global_zero:
        show_picture(trainer, name, mosaic(images, columns), step)


def show_picture(trainer: Trainer, name: str, picture: np.ndarray, step: int) -> None:
    """uint8 (H, W, 3), as NAME.png. Only the rank that writes calls it."""
    save_picture(picture, results_folder(trainer) / f"{name}.png")
    for writer in writers(trainer):
        writer.add_image(name, picture, step, dataformats="HWC")


def show_curves(trainer: Trainer, table: pd.DataFrame, step: int) -> None:
    """The plots of one step, with the baselines, which have no step."""
    if not trainer.is_global_zero:
        return
    folder = results_folder(trainer)
    for name, figure in sweep_figures(table[table["step"].fillna(step) == step]).items():
        save(figure, folder / name, ["png"])
        for writer in writers(trainer):
            writer.add_image(name, imread(folder / f"{name}.png"), step, dataformats="HWC")


def show_history(trainer: Trainer, table: pd.DataFrame, step: int) -> None:
    """A number of the whole model has no curve over the levels, so it is drawn over the steps, beside the others."""
    if trainer.is_global_zero and has_history(table):
        show_picture(trainer, "history", as_pixels(history(table)), step)
