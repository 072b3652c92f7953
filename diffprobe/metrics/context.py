"""What a metric is given, besides the arrays that it reads."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.choosing import Choosers, find_choosers
from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError
from diffprobe.runtime.extraction import Extractor


class MetricContext:
    """One model on one set of samples.

    Attributes:
        samples: The training and test samples, and the whole data set.
        extractor: Runs the model.
        seen: The training samples that the model has seen, if it is known that it saw no others.
        seed: Keys whatever a metric draws.
        device: Where the features and the labels are.
    """

    def __init__(self, samples: ProbeSamples, extractor: Extractor, seen: Split | None = None) -> None:
        self.samples = samples
        self.seen = seen
        self.extractor = extractor
        self.seed = extractor.seed
        self.device: torch.device = extractor.ranks.device
        self._remembered: dict[object, Any] = {}

    @property
    def train_labels(self) -> Tensor:
        """(N,), from 0 to `class_count` - 1, with the label noise applied."""
        self.samples.require_labels("this metric")
        return self.samples.train_labels.to(self.device)

    @property
    def test_labels(self) -> Tensor:
        """(M,), numbered like the training labels. A class that has no training sample is -1."""
        self.samples.require_labels("this metric")
        return self.samples.test_labels.to(self.device)

    @property
    def class_count(self) -> int:
        return self.samples.class_count

    @cached_property
    def choosers(self) -> Choosers | None:
        """The samples that choose among this model's cells, if there are enough."""
        return find_choosers(self.samples, self.seen)

    @property
    def denoiser(self) -> Denoiser:
        model = self.extractor.encoder
        if not isinstance(model, Denoiser):
            raise InputError(f"{model.provenance.name} is no denoiser, so it has no noise levels and no posterior")
        return model

    def remember[Value](self, key: object, make: Callable[[], Value]) -> Value:
        """Calls `make` only the first time, for something that all cells share."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]
