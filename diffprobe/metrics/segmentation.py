"""The mIoU of a linear probe on each position's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.masks import IGNORED
from diffprobe.encoders import Readout, Tap
from diffprobe.errors import InputError, require_count
from diffprobe.metrics.base import NOTHING_CHOOSES, Level, MapMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.iou import class_iou, mean_iou, overlaps
from diffprobe.metrics.pixel_probe import PixelProbe, PixelSample, features_at, sample_pixels
from diffprobe.metrics.segmentation_picture import picture_size, predictions_beside_truth, shown_images
from diffprobe.runtime.batching import joined
from diffprobe.runtime.spool import Spool
from diffprobe.transfer import sent
from diffprobe.workarounds.heap import return_freed_memory

_FEWEST_IMAGES = 2
_MOST_PIXELS_A_BATCH = 4096


@dataclass
class SegmentationMIoU(MapMetric):
    """The probe learns from a fixed number of pixels, and test images are only counted, so memory stays the same.

    Args:
        probe_pixels: The labelled pixels that the probe learns from, spread evenly over the training images.
    """

    probe_pixels: int = 40000

    name = "segmentation_miou"
    label = "Segmentation mIoU"
    is_share = True
    is_probe = True

    def __post_init__(self) -> None:
        require_count(probe_pixels=self.probe_pixels)

    def can_choose(self, context: MetricContext) -> bool:
        return context.choosers is not None

    def check(self, context: MetricContext) -> None:
        super().check(context)
        samples = context.samples
        data = samples.data
        if not data.mask_classes:
            raise InputError(
                f"{self.name} needs masks, and {data.name} has none; put SPLIT/masks/NAME.png beside "
                "SPLIT/images/NAME.jpg, or give arrays such as train_masks"
            )
        if samples.label_noise:
            raise InputError(f"label_noise changes the labels of whole images, so {self.name} cannot use it")
        if len(samples.test) < _FEWEST_IMAGES:
            raise InputError(f"{self.name} needs {_FEWEST_IMAGES} or more test images with masks from {data.name}")
        labels = self._pixels(context).labels
        if len(labels[labels != IGNORED].unique()) < 2:
            raise InputError(
                f"{self.name} needs two or more classes, and the training masks of {data.name} hold fewer. If "
                f"{IGNORED} is a class, say so with data_args {{ignore: null}}"
            )

    def sample_count(self, context: MetricContext) -> int:
        splits = [self._pixels(context).split, context.samples.test, shown_images(context.samples.test)]
        if context.choosers and context.choosers.aside:
            splits.append(context.choosers.aside.split)
        return sum(map(len, splits))

    def score(self, context: MetricContext, level: Level) -> list[Score]:
        probes, choosing_probes = self._fit(context, level)
        on_test = _counts(context, level, context.samples.test, probes)
        scores = [_score(context, counts, probe) for counts, probe in zip(on_test, probes, strict=True)]
        choosers = context.choosers
        if choosers and choosers.aside:
            on_aside = _counts(context, level, choosers.aside.split, choosing_probes)
            for at, counts in enumerate(on_aside):
                scores[at] = replace(scores[at], validation=mean_iou(counts), chosen_on=choosers.source)
        shown = shown_images(context.samples.test)
        for at, predicted in enumerate(_predictions(context, level, shown, probes)):
            picture = predictions_beside_truth(shown, predicted, context.samples.data.mask_classes)
            scores[at] = replace(scores[at], pictures={"segmentation": picture})
        return scores

    def _pixels(self, context: MetricContext) -> PixelSample:
        draw = partial(sample_pixels, context.samples.train, self.probe_pixels, context.seed)
        return context.remember(("pixels", self.probe_pixels), draw)

    def _fit(self, context: MetricContext, level: Level) -> tuple[list[PixelProbe], list[PixelProbe]]:
        """For each layer, the probe that is tested, and one that has not seen the images that choose."""
        pixels = self._pixels(context)

        def sampling_taps(rows: slice) -> list[Tap]:
            return [_reading(tap, partial(features_at, points=pixels.points[rows])) for tap in level.taps]

        most_images = max(1, _MOST_PIXELS_A_BATCH // pixels.labels.shape[1])
        is_labelled = pixels.labels != IGNORED
        aside = context.choosers and context.choosers.aside
        with Spool() as spool:
            for _, arrays in context.extractor.stream(level.over(pixels.split), sampling_taps, most_images):
                spool.append(arrays)
            probes = _fit_all(context, pixels, spool, is_labelled)
            if not aside or not aside.in_train.any():
                return probes, probes
            chooses = torch.isin(pixels.split.groups, aside.split.groups)
            return probes, _fit_all(context, pixels, spool, is_labelled & ~chooses[:, None])


def _reading(tap: Tap, function: Callable[[Tensor], Tensor]) -> Tap:
    return replace(tap, readout=Readout("segmentation", function))


def _fit_all(context: MetricContext, pixels: PixelSample, spool: Spool, is_used: Tensor) -> list[PixelProbe]:
    """A probe for each layer in the spool, from the pixels that are used, (N, P)."""
    images = pixels.split.groups[:, None].expand_as(is_used)[is_used]
    labels = pixels.labels[is_used].to(context.device)

    def fit(layer: int) -> PixelProbe:
        return_freed_memory()
        with torch.autocast(context.device.type, enabled=False):
            return PixelProbe.fit(spool.read(layer)[is_used].to(context.device), labels, images, context.seed)

    return context.extractor.ranks.distribute([partial(fit, layer) for layer in range(len(spool))])


def _counts(context: MetricContext, level: Level, split: Split, probes: Sequence[PixelProbe]) -> list[Tensor]:
    """For each layer, the `overlaps` of each image."""
    classes = len(context.samples.data.mask_classes)

    def count(probe: PixelProbe, masks: Tensor, maps: Tensor) -> Tensor:
        counts: list[Tensor] = []
        done = 0
        for predicted in probe.predictions(maps, (masks.shape[1], masks.shape[2])):
            counts.append(overlaps(predicted, masks[done : done + len(predicted)], classes))
            done += len(predicted)
        return torch.cat(counts)

    def counting_taps(rows: slice) -> list[Tap]:
        masks = sent(split.masks_of(rows), context.device)
        return [_reading(tap, partial(count, probe, masks)) for tap, probe in zip(level.taps, probes, strict=True)]

    return joined(context.extractor.stream(level.over(split), counting_taps), len(split))


def _predictions(context: MetricContext, level: Level, split: Split, probes: Sequence[PixelProbe]) -> list[Tensor]:
    """For each layer, the classes (N, H, W) at the size of a picture."""

    def predict(probe: PixelProbe, maps: Tensor) -> Tensor:
        return torch.cat(list(probe.predictions(maps, picture_size(split))))

    taps = [_reading(tap, partial(predict, probe)) for tap, probe in zip(level.taps, probes, strict=True)]
    batches = context.extractor.stream(level.over(split), lambda rows: taps)
    return [classes.long() for classes in joined(batches, len(split))]


def _score(context: MetricContext, counts: Tensor, probe: PixelProbe) -> Score:
    names = context.samples.data.mask_classes
    parts = {f"iou/{name}": iou for name, iou in zip(names, class_iou(counts).tolist(), strict=True)}
    score = Score(mean_iou(counts), probe_c=probe.c, chosen_on=NOTHING_CHOOSES, parts=parts)
    choosers = context.choosers
    if choosers is None or choosers.in_test is None:
        return score
    validation = mean_iou(counts[choosers.in_test])
    rest = mean_iou(counts, ~choosers.in_test)
    return replace(score, validation=validation, chosen_on=choosers.source, if_chosen=rest)
