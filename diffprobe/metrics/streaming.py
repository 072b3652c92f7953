"""torchmetrics versions of the metrics that accumulate over batches. They work alone, in any loop and under DDP.

`compute` gives the value as a tensor, and `estimate` adds its interval. Each keeps one number or two for every
sample, because the interval resamples them.
"""

from abc import abstractmethod
from typing import Any

import torch
import torchmetrics
from torch import Tensor
from torchmetrics.utilities import dim_zero_cat

from diffprobe.datasets.splits import whole_split
from diffprobe.metrics.accuracy import hits
from diffprobe.metrics.csnr import subspace_energies
from diffprobe.metrics.memorization import CopyRule, PixelRule
from diffprobe.metrics.uncertainty import Estimate, proportion, ratio_of_means


class _WithInterval(torchmetrics.Metric):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    @abstractmethod
    def _estimate(self) -> Estimate:
        """From the present state, whether or not it has been gathered."""

    def estimate(self) -> Estimate:
        """The value with its 95% interval. Under DDP all ranks must call it, as they must `compute`."""
        with self.sync_context(should_sync=self.sync_on_compute):
            return self._estimate()


class StreamingAccuracy(_WithInterval):
    """The share of samples whose highest logit is their class."""

    hits: list[Tensor]

    def __init__(self, **torchmetrics_options: Any) -> None:
        super().__init__(**torchmetrics_options)
        self.add_state("hits", [], dist_reduce_fx="cat")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        """Adds logits (B, classes) with their labels (B,)."""
        self.hits.append(hits(logits, labels).float())

    def compute(self) -> Tensor:
        return dim_zero_cat(self.hits).mean()

    def _estimate(self) -> Estimate:
        return proportion(dim_zero_cat(self.hits).bool())


class StreamingCSNR(_WithInterval):
    """Equation 8: the mean energy in each sample's own subspace over the mean energy in the others.

    Args:
        bases: An orthonormal basis for each class, (classes, D, rank). `metrics.csnr.class_basis` makes one.
    """

    bases: Tensor
    signal: list[Tensor]
    noise: list[Tensor]

    def __init__(self, bases: Tensor, **torchmetrics_options: Any) -> None:
        super().__init__(**torchmetrics_options)
        self.register_buffer("bases", bases, persistent=False)
        self.add_state("signal", [], dist_reduce_fx="cat")
        self.add_state("noise", [], dist_reduce_fx="cat")

    def update(self, posterior: Tensor, labels: Tensor) -> None:
        """Adds estimates of clean samples (B, ...) with their labels (B,)."""
        signal, noise = subspace_energies(posterior.flatten(1), labels, self.bases)
        self.signal.append(signal)
        self.noise.append(noise)

    def compute(self) -> Tensor:
        return (dim_zero_cat(self.signal).mean() / dim_zero_cat(self.noise).mean()).float()

    def _estimate(self) -> Estimate:
        return ratio_of_means(dim_zero_cat(self.signal), dim_zero_cat(self.noise))


class StreamingGeneralization(_WithInterval):
    """The share of generated samples that copy no training sample.

    Args:
        training: The training samples (N, ...), as uint8 images or as floats on the scale of the generated ones.
            Copies are then told by the pixel rule. Another `CopyRule` may stand in their place.
        mirrored: Whether a mirrored training image counts as a copy.
    """

    novel: list[Tensor]

    def __init__(self, training: Tensor | CopyRule, mirrored: bool = False, **torchmetrics_options: Any) -> None:
        super().__init__(**torchmetrics_options)
        if isinstance(training, Tensor):
            training = PixelRule(whole_split("train", training.cpu()), mirrored)
        self.rule = training
        self.add_state("novel", [], dist_reduce_fx="cat")

    def update(self, samples: Tensor, copied: Tensor | None = None) -> None:
        """Adds generated samples (B, ...), with images in [-1, 1]. Give `copied` (B,) if the rule has been applied."""
        if copied is None:
            copied = self.rule(samples).copied
        self.novel.append(torch.logical_not(copied).float().to(samples.device))

    def compute(self) -> Tensor:
        return dim_zero_cat(self.novel).mean()

    def _estimate(self) -> Estimate:
        return proportion(dim_zero_cat(self.novel).bool())
