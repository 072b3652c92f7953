"""The samples, labels and constants that all cells of a sweep share."""

from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError
from diffprobe.evaluation.cache import FeatureCache, fingerprint
from diffprobe.evaluation.data import DataSplits, Split
from diffprobe.evaluation.extraction import Extractor
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.ranks import Ranks
from diffprobe.files import digest
from diffprobe.metrics.csnr import class_basis
from diffprobe.metrics.folds import balanced_rows
from diffprobe.randomness import stream


class Setting:
    """One denoiser on one data set under one protocol."""

    def __init__(
        self, denoiser: Denoiser, data: DataSplits, options: SweepOptions, ranks: Ranks, cache: FeatureCache | None
    ) -> None:
        if data.train.shape != denoiser.shape:
            hint = "; set the data's resolution" if data.train.shape[:1] == denoiser.shape[:1] else ""
            raise InputError(
                f"{data.name} has samples of shape {data.train.shape}, but the model takes {denoiser.shape}{hint}"
            )
        self.denoiser, self.data, self.options, self.ranks = denoiser, data, options, ranks
        self.seed = (denoiser.provenance.seed or 0) if options.seed is None else options.seed
        self.extractor = Extractor(denoiser, ranks, self.seed, options.precision, options.batch_size, cache)
        train = self._shots(options.shots) if options.shots else data.train
        self.splits = {
            "train": data.limited(train, options.probe_size, "probe_size"),
            "test": data.limited(data.test, options.test_size, "test_size"),
            "views": data.limited(data.train, min(options.icr_size, len(data.train)), "icr_size"),
        }

    def _shots(self, shots: int) -> Split:
        train = self.data.train
        present, counts = train.targets.unique(return_counts=True)
        if self.data.classes and counts.min() < shots:
            name = self.data.classes[present[counts.argmin()]]
            raise InputError(f"shots is {shots}, but the class {name!r} has {int(counts.min())} training samples")
        return train.take(balanced_rows(train.targets, shots * len(present), self.seed))

    @cached_property
    def protocol(self) -> dict[str, Any]:
        """Everything that the numbers depend on, apart from the columns that label them."""
        return self.options.protocol() | {
            "model": self.denoiser.provenance.name,
            "weights": self.extractor.fingerprint or fingerprint(self.denoiser),
            "dataset": self.data.name,
            "shape": list(self.denoiser.shape),
            "probe_size": len(self.splits["train"]),
            "test_size": len(self.splits["test"]),
            "data": digest([split.identity for split in self.splits.values()]),
            "seed": self.seed,
            "precision": "bf16" if self.extractor.bf16 else "32",
        }

    def require_labels(self, metric: str) -> None:
        if not self.data.classes:
            raise InputError(f"{metric} needs labels, and {self.data.name} has none; probe on labelled data")
        if len(self.present) < 2:
            raise InputError(f"{metric} needs two or more classes, and the training samples hold one class only")

    @cached_property
    def present(self) -> Tensor:
        """The classes that a probe can learn, in order of first appearance so that their names do not matter."""
        return torch.tensor(list(dict.fromkeys(self.splits["train"].targets.tolist())))

    @cached_property
    def train_labels(self) -> Tensor:
        """Positions in `present`, with the label noise applied."""
        position = torch.zeros(len(self.data.classes), dtype=torch.long)
        position[self.present] = torch.arange(len(self.present))
        labels, generator = position[self.splits["train"].targets], stream(self.seed, "label noise")
        wrong = torch.randperm(len(labels), generator=generator)[: round(self.options.label_noise * len(labels))]
        labels[wrong] += torch.randint(1, len(self.present), wrong.shape, generator=generator)
        return labels % len(self.present)

    @cached_property
    def reference_sigma(self) -> float:
        levels, asked = self.denoiser.levels, self.options.reference_sigma
        return levels.nearest(0.06) if asked is None else levels.check(asked)

    @cached_property
    def bases(self) -> Tensor:
        """(classes, D, rank): the true subspaces, or those of each class's training samples."""
        if self.data.mixture:
            return self.data.mixture.bases
        latent = self.denoiser.noised_shape != self.denoiser.shape
        train = self.splits["train"] if latent else self.data.train
        members = [train.take(train.targets == label) for label in range(len(self.data.classes))]
        for member in filter(len, members):
            self.extractor.prepare(member)
        size = torch.Size(self.denoiser.noised_shape).numel()

        def basis(member: Split) -> Tensor:
            if not len(member):
                return torch.zeros(size, 5)
            return class_basis(self.extractor.encoded(member, slice(2**28 // size)).flatten(1)).cpu()

        return torch.stack(self.ranks.share([partial(basis, member) for member in members]))
