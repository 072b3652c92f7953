"""Some test images, above their masks and a probe's predictions."""

import colorsys
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import Split
from diffprobe.datasets.masks import IGNORED
from diffprobe.metrics.pictures import Colour, PictureGrid

_IMAGES_SHOWN = 6
_LONGEST_SIDE = 160
_MOST_IN_LEGEND = 30
# Paul Tol's muted colours, then four of Okabe and Ito's. Colour-blind readers can tell most of them apart.
_PALETTE = "88CCEE CC6677 DDCC77 332288 44AA99 117733 882255 999933 AA4499 D55E00 E69F00 0072B2 BBBBBB"


def shown_images(split: Split) -> Split:
    return split.evenly_spaced(_IMAGES_SHOWN)


def picture_size(split: Split) -> tuple[int, int]:
    """In the proportions of the images, and about as fine as the masks."""
    assert split.masks is not None
    _, height, width = split.shape
    scale = min(max(split.masks.shape[1:]), _LONGEST_SIDE) / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def predictions_beside_truth(split: Split, predicted: Tensor, names: Sequence[str]) -> PictureGrid:
    """`predicted` is (N, *picture_size)."""
    size = picture_size(split)
    images = F.interpolate(split.samples(), size, mode="bilinear", antialias=True).expand(-1, 3, -1, -1)
    truth = F.interpolate(split.masks_of(slice(None))[:, None], size, mode="nearest-exact")[:, 0].long()
    colours = [_colour(label) for label in range(IGNORED)] + [(0.0, 0.0, 0.0)]
    painted = (2 * torch.tensor(colours) - 1)[torch.stack([truth, predicted])].movedim(-1, 2)
    areas = torch.cat([truth, predicted]).flatten().bincount(minlength=IGNORED + 1)
    largest = sorted(areas.argsort(descending=True, stable=True)[:_MOST_IN_LEGEND].tolist())
    legend = {"(ignored)" if label == IGNORED else names[label]: colours[label] for label in largest if areas[label]}
    return PictureGrid(torch.cat([images[None], painted]), ["Image", "Truth", "Prediction"], legend=legend)


def _colour(label: int) -> Colour:
    """Beyond the palette, hues go round the circle by the golden angle."""
    palette = _PALETTE.split()
    if label >= len(palette):
        return colorsys.hsv_to_rgb(label * 0.618 % 1, 0.45 + 0.25 * (label % 3), 0.95 - 0.3 * (label % 2))
    red, green, blue = bytes.fromhex(palette[label])
    return red / 255, green / 255, blue / 255
