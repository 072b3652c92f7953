"""The samples and labels that all cells of a sweep share."""

import sys
from functools import cached_property

import torch
from torch import Tensor

from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.datasets.subsets import balanced_rows
from diffprobe.errors import InputError
from diffprobe.randomness import stream


class ProbeSamples:
    """The part of a data set that metrics see.

    Attributes:
        data: The whole data set.
        train: The samples that a probe learns from.
        test: The samples that it is tested on.
    """

    def __init__(
        self,
        data: DataSplits,
        seed: int = 0,
        probe_size: int | None = None,
        test_size: int | None = None,
        shots: int | None = None,
        label_noise: float = 0.0,
    ) -> None:
        self.data = data
        self.seed = seed
        self.shots = shots
        self.label_noise = label_noise
        if shots:
            self.train = self._few_shots(shots)
        else:
            self.train = data.limited(data.train, probe_size, "probe_size", every_class=True)
        self.test = data.limited(data.test, test_size, "test_size")
        self.test_limit = test_size or sys.maxsize
        self._unlabelled: dict[int, Split] = {}

    def _few_shots(self, shots: int) -> Split:
        train = self.data.train
        labels, counts = train.targets.unique(return_counts=True)
        if self.data.classes and counts.min() < shots:
            name = self.data.classes[labels[counts.argmin()]]
            raise InputError(f"shots is {shots}, but the class {name!r} has {int(counts.min())} training samples")
        return train.take(balanced_rows(train.targets, shots * len(labels), self.seed))

    def unlabelled(self, size: int) -> Split:
        """Up to `size` different training samples for a metric that needs no labels, however few the probe may use."""
        if size not in self._unlabelled:
            train = self.data.train.take(self.data.train.is_first_copy())
            self._unlabelled[size] = self.data.limited(train, min(size, len(train)), "size")
        return self._unlabelled[size]

    def require_labels(self, user: str) -> None:
        if not self.data.classes:
            reason = f": {self.data.label_note}" if self.data.label_note else "; probe on labelled data"
            raise InputError(f"{user} needs labels, and {self.data.name} has none{reason}")
        if self.class_count < 2:
            found = self.data.description()
            raise InputError(f"{user} needs two or more classes, and the training samples hold one class only. {found}")

    @cached_property
    def classes(self) -> Tensor:
        """The classes that a probe can learn, in order of first appearance so that their names do not matter."""
        return torch.tensor(list(dict.fromkeys(self.train.targets.tolist())))

    @property
    def class_count(self) -> int:
        return len(self.classes)

    @cached_property
    def train_labels(self) -> Tensor:
        """(N,): each training sample's position in `classes`, with the label noise applied."""
        labels = self.labels_of(self.train)
        generator = stream(self.seed, "label noise")
        wrong = torch.randperm(len(labels), generator=generator)[: round(self.label_noise * len(labels))]
        labels[wrong] += torch.randint(1, self.class_count, wrong.shape, generator=generator)
        return labels % self.class_count

    @cached_property
    def test_labels(self) -> Tensor:
        """(M,): each test sample's position in `classes`, or -1 if no training sample has its class."""
        return self.labels_of(self.test)

    def labels_of(self, split: Split) -> Tensor:
        """The true labels of any samples of these data, numbered like the test labels."""
        positions = torch.full((len(self.data.classes),), -1)
        positions[self.classes] = torch.arange(self.class_count)
        return positions[split.targets]
