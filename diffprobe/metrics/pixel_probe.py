"""A linear probe on each position of a feature map."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import Split
from diffprobe.datasets.masks import IGNORED
from diffprobe.metrics.probes import Linear, linear_probe
from diffprobe.randomness import stream
from diffprobe.transfer import sent

_MOST_LOGITS = 2**23


@dataclass(frozen=True)
class PixelSample:
    """Some labelled pixels, the same number P of each of some images.

    Attributes:
        split: The N images.
        points: (N, P, 2): the pixels' centres as x and y, with the image running from -1 to 1.
        labels: (N, P): their classes. They are IGNORED for an image that has no labelled pixel.
    """

    split: Split
    points: Tensor
    labels: Tensor


def sample_pixels(split: Split, total: int, seed: int) -> PixelSample:
    """Up to `total` pixels, however many images there are. An image with few labelled pixels repeats some."""
    if len(split) > total:
        split = split.take(torch.randperm(len(split), generator=stream(seed, "pixels"))[:total].sort().values)
    assert split.masks is not None
    _, height, width = split.masks.shape
    count = min(total // len(split), height * width)
    positions = torch.zeros(len(split), count, dtype=torch.long)
    labels = torch.full((len(split), count), IGNORED)
    for row, image_id in enumerate(split.index.tolist()):
        mask = split.masks[image_id].flatten()
        labelled = (mask != IGNORED).nonzero()[:, 0]
        if len(labelled):
            order = torch.randperm(len(labelled), generator=stream(seed, "pixels", image_id))
            positions[row] = labelled[order[torch.arange(count) % len(labelled)]]
            labels[row] = mask[positions[row]]
    x = (2 * (positions % width) + 1) / width - 1
    y = (2 * (positions // width) + 1) / height - 1
    return PixelSample(split, torch.stack([x, y], -1), labels)


def features_at(maps: Tensor, points: Tensor) -> Tensor:
    """What enlarging `maps` (B, C, H, W) bilinearly would give at `points` (B, P, 2): (B, P, C)."""
    grid = sent(points, maps.device)[:, :, None]
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)[..., 0].transpose(1, 2)


@dataclass(frozen=True)
class PixelProbe:
    """`linear` gives a logit for each of the `classes` that it has seen."""

    linear: Linear
    classes: Tensor
    c: float | None

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, images: Tensor, seed: int) -> "PixelProbe":
        """From features (M, C) and labels (M,). Pixels with one number in `images` (M,) share a fold."""
        classes, numbered = labels.unique(return_inverse=True)
        probe = linear_probe(features, numbered, len(classes), seed, groups=images, stratified=False)
        assert probe.linear is not None
        return cls(probe.linear.to(torch.device("cpu")), classes.cpu(), probe.c)

    def predictions(self, maps: Tensor, size: tuple[int, int]) -> Iterator[Tensor]:
        """The classes (B, *size) for maps (B, C, H, W), a few images at a time.

        The probe is linear, so enlarging its few logits is the same as enlarging the many features.
        """
        classes = sent(self.classes, maps.device)
        logits = self.linear.to(maps.device)(maps.movedim(1, -1)).movedim(-1, 1)
        for part in logits.split(max(1, _MOST_LOGITS // (len(classes) * size[0] * size[1]))):
            yield classes[F.interpolate(part, size, mode="bilinear").max(1).indices]
