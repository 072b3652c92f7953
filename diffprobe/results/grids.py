"""A grid of pictures, with its names and legend, as a figure."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from diffprobe.metrics.pictures import PictureGrid
from diffprobe.results.pictures import as_bytes
from diffprobe.results.style import plain, set_caption

_FEWEST_INCHES_A_COLUMN = 1.6
_MOST_PIXELS_AN_INCH = 165
_GAP = 0.04  # as a share of a picture's width
_LETTERS_A_COLUMN = 27
_LEGEND_COLUMNS = 6
_INCHES_A_LINE = 0.22
_DPI = 140


def grid_figure(grid: PictureGrid) -> Figure:
    rows, columns, _, height, width = grid.images.shape
    inches = max(_FEWEST_INCHES_A_COLUMN, width / _MOST_PIXELS_AN_INCH)
    below = _INCHES_A_LINE * math.ceil(len(grid.legend) / _LEGEND_COLUMNS)
    size = (max(5.2, 1 + inches * columns), 0.8 + inches * rows * height / width + below)
    figure = Figure(figsize=size, layout="compressed", dpi=_DPI)
    ax = figure.subplots()
    _lay_out(ax, grid)
    if grid.legend:
        patches = [Patch(color=colour, label=plain(name)) for name, colour in grid.legend.items()]
        ax.legend(
            handles=patches,
            ncols=_LEGEND_COLUMNS,
            fontsize=8,
            frameon=False,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
        )
    if grid.caption:
        set_caption(figure, plain(grid.caption))
    return figure


def _lay_out(ax: Axes, grid: PictureGrid) -> None:
    """Each picture is one unit wide. The names are the ticks."""
    rows, columns, _, height, width = grid.images.shape
    tall = height / width
    lefts = (1 + _GAP) * np.arange(columns)
    tops = (tall + _GAP) * np.arange(rows)
    for top, pictures in zip(tops, as_bytes(grid.images.expand(-1, -1, 3, -1, -1)), strict=True):
        for left, picture in zip(lefts, pictures, strict=True):
            ax.imshow(picture, extent=(left, left + 1, top + tall, top), interpolation="nearest")
    ax.set(xlim=(0, lefts[-1] + 1), ylim=(tops[-1] + tall, 0), frame_on=False)
    headings = [plain(textwrap.fill(name, _LETTERS_A_COLUMN)) for name in grid.columns]
    ax.set_xticks(lefts[: len(headings)] + 0.5, headings)
    ax.set_yticks(tops + tall / 2, [plain(name) for name in grid.rows])
    ax.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False)


def as_pixels(figure: Figure) -> np.ndarray:
    """uint8 (H, W, 3)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
