"""Data as the sweep sees it, whatever it was read from."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from diffprobe.datasets.subsets import stratified_rows
from diffprobe.errors import InputError
from diffprobe.theory import Mixture


@dataclass(frozen=True, eq=False)
class Split:
    """The rows `index` of `storage`, which is uint8 images or float32 samples and may be memory-mapped.

    `labels` and `names` have one entry for each row of the storage. A label is -1 where there is none.
    """

    role: str
    storage: Tensor
    index: Tensor
    labels: Tensor
    names: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.storage.shape[1:])

    @cached_property
    def targets(self) -> Tensor:
        return self.labels[self.index]

    def take(self, rows: Tensor | slice) -> "Split":
        return replace(self, index=self.index[rows])

    def samples(self, rows: Tensor | slice = slice(None), device: torch.device | None = None) -> Tensor:
        """float32 (len(rows), ...), with images in [-1, 1]."""
        x = self.storage.index_select(0, self.index[rows]).to(device)
        if x.dtype == torch.uint8:
            return x.float().div_(127.5).sub_(1)
        return x

    def chunks(self, size: int, device: torch.device | None = None) -> Iterator[Tensor]:
        for start in range(0, len(self), size):
            yield self.samples(slice(start, start + size), device)

    @cached_property
    def fingerprint(self) -> str:
        """Names the samples and their ids, but not their labels."""
        content = hashlib.sha256(repr((self.role, self.shape, self.storage.dtype)).encode())
        content.update(self.index.contiguous().numpy().data)
        for rows in self.index.split(256):
            content.update(self.storage.index_select(0, rows).contiguous().numpy().data)
        return content.hexdigest()[:32]

    @cached_property
    def identity(self) -> str:
        """Names the samples and their labels."""
        return hashlib.sha256(self.fingerprint.encode() + self.targets.numpy().tobytes()).hexdigest()[:32]


def whole_split(role: str, storage: Tensor, labels: Tensor | None = None, names: Sequence[str] = ()) -> Split:
    """A split of all the rows of `storage`."""
    labels = torch.full((len(storage),), -1) if labels is None else labels.long()
    return Split(role, storage, torch.arange(len(storage)), labels, names)


@dataclass(frozen=True, eq=False)
class DataSplits:
    """`train` and `test` serve the probes. `seen` is what a denoiser trains on, `mirrored` or not.

    `shuffled` says that the splits are stored in random order. `mixture` is the true distribution, if known.
    """

    name: str
    train: Split
    test: Split
    seen: Split
    classes: Sequence[str] = ()
    mirrored: bool = False
    shuffled: bool = False
    mixture: Mixture | None = None
    spec: dict[str, Any] | None = field(default=None, repr=False)

    def limited(self, split: Split, size: int | None, option: str) -> Split:
        """`size` samples of a split, always the same ones. `option` is the size's name in an error."""
        if size is not None and size > len(split):
            raise InputError(f"{option} is {size}, but the {split.role} split of {self.name} has {len(split)}")
        if size is None or size == len(split):
            return split
        if self.shuffled and size >= 20 * len(self.classes):
            return split.take(slice(size))
        return split.take(stratified_rows(split.targets, size))


@runtime_checkable
class HasSplits(Protocol):
    """What the modules and callbacks need from a DataModule."""

    batch_size: int

    @property
    def splits(self) -> DataSplits: ...
