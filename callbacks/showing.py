"""A run's pictures, as files and in TensorBoard."""

import pandas as pd
from lightning.pytorch import Trainer
from matplotlib.image import imread
from torch import Tensor

from diffprobe.callbacks.trainer_state import results_folder, writers
from diffprobe.results.pictures import mosaic, save_picture
from diffprobe.results.plots import sweep_figures
from diffprobe.results.style import save


def show_images(trainer: Trainer, name: str, images: Tensor, columns: int, step: int) -> None:
    """Images (N, C, H, W) in [-1, 1], as NAME.png."""
    if not trainer.is_global_zero:
        return
    picture = mosaic(images, columns)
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
