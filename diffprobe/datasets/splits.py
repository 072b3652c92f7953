"""Data as the sweep sees it, whatever it was read from."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from diffprobe.datasets.scaling import Storage
from diffprobe.datasets.subsets import first_of_each, stratified_rows
from diffprobe.errors import InputError, listed
from diffprobe.theory import Mixture
from diffprobe.transfer import sent


@dataclass(frozen=True, eq=False)
class Split:
    """The rows `index` of `storage`, which is uint8 images or float32 samples and may be memory-mapped.

    `labels`, `names` and `originals` have one entry for each row of the storage. A label is -1 where there is none.
    `originals` is there if copies were looked for: a number that a sample shares with its copies alone.
    `masks` is uint8 (rows, H, W) of any size, with a class for each pixel of the whole image, or 255 for none.
    """

    role: str
    storage: Storage
    index: Tensor
    labels: Tensor
    names: Sequence[str] = ()
    originals: Tensor | None = None
    masks: Tensor | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.storage.shape[1:])

    @cached_property
    def targets(self) -> Tensor:
        return self.labels[self.index]

    @cached_property
    def groups(self) -> Tensor:
        """(N,): equal for samples that are copies of each other."""
        return self.index if self.originals is None else self.originals[self.index]

    def is_first_copy(self) -> Tensor:
        return first_of_each(self.groups) == torch.arange(len(self))

    def take(self, rows: Tensor | slice) -> "Split":
        return replace(self, index=self.index[rows])

    def evenly_spaced(self, count: int) -> "Split":
        """Up to `count` samples from all over the split, since data are often stored class by class."""
        return self.take(torch.linspace(0, len(self) - 1, count).long().unique())

    def samples(self, rows: Tensor | slice = slice(None), device: torch.device | None = None) -> Tensor:
        """float32 (len(rows), ...), with images in [-1, 1]."""
        x = sent(self.storage.index_select(0, self.index[rows]), device)
        if x.dtype == torch.uint8:
            return x.float().div_(127.5).sub_(1)
        return x

    def sample_names(self) -> list[str]:
        """Their files' names, or else their places in the data."""
        return [self.names[row] if self.names else f"{self.role}/{row}" for row in self.index.tolist()]

    def masks_of(self, rows: Tensor | slice) -> Tensor:
        assert self.masks is not None
        return self.masks.index_select(0, self.index[rows])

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
        """Names the samples, their labels and their masks."""
        content = hashlib.sha256(self.fingerprint.encode() + self.targets.numpy().tobytes())
        if self.masks is not None:
            for rows in torch.arange(len(self)).split(64):
                content.update(self.masks_of(rows).contiguous().numpy().tobytes())
        return content.hexdigest()[:32]


def whole_split(role: str, storage: Storage, labels: Tensor | None = None, names: Sequence[str] = ()) -> Split:
    """A split of all the rows of `storage`."""
    labels = torch.full((len(storage),), -1) if labels is None else labels.long()
    return Split(role, storage, torch.arange(len(storage)), labels, names)


@dataclass(frozen=True, eq=False)
class DataSplits:
    """A data set.

    Attributes:
        name: The `dataset` column.
        train: What the probes learn from.
        test: What they are tested on.
        seen: What a denoiser trains on.
        classes: The name of each label.
        mirrored: Whether a denoiser also sees the mirror images.
        shuffled: Whether the splits are stored in random order.
        mixture: The true distribution, if it is known.
        spec: How to read it again.
        validation: The data's own samples for choosing, if they have any besides the test split.
        origin: The data set that `seen` is from, if the probes have another.
        has_automatic_test: Whether the test split was cut from the training split.
        keeps_copies: Whether the user has said that equal samples are to count as different ones.
        label_note: Where the labels come from, or why there are none.
        left_out: What the reader passed over.
        mask_classes: The name of each class of the masks, if there are any.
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
    validation: Split | None = None
    origin: "DataSplits | None" = None
    has_automatic_test: bool = False
    keeps_copies: bool = False
    label_note: str = ""
    left_out: Sequence[str] = ()
    mask_classes: Sequence[str] = ()

    @property
    def of_denoiser(self) -> "DataSplits":
        return self.origin or self

    def for_denoiser_of(self, other: "DataSplits") -> "DataSplits":
        """These data for the probes, and the other's for the denoiser."""
        return replace(self, seen=other.seen, mirrored=other.mirrored, origin=other.of_denoiser)

    def with_storage(self, change: Callable[[Any], Storage], attribute: str = "storage") -> "DataSplits":
        """All samples changed, such as to another size, or all `masks`. Splits that share them still do."""
        splits = {"train": self.train, "test": self.test, "seen": self.seen, "validation": self.validation}
        results: dict[int, Any] = {}
        changed: dict[str, Any] = {}
        for name, split in splits.items():
            if split is not None and (stored := getattr(split, attribute)) is not None:
                if id(stored) not in results:
                    results[id(stored)] = change(stored)
                changed[name] = replace(split, **{attribute: results[id(stored)]})
        return replace(self, **changed)

    def limited(self, split: Split, size: int | None, option: str, every_class: bool = False) -> Split:
        """`size` samples of a split, always the same ones. `option` is the size's name in an error."""
        if size is not None and size > len(split):
            raise InputError(f"{option} is {size}, but the {split.role} split of {self.name} has {len(split)}")
        if size is None or size == len(split):
            return split
        if every_class and size < len(split.targets.unique()):
            raise InputError(
                f"{option} is {size}, too few for the {len(split.targets.unique())} classes of {self.name}"
            )
        if self.shuffled and size >= 20 * len(self.classes):
            return split.take(slice(size))
        return split.take(stratified_rows(split.targets, size, every_class))

    def description(self) -> str:
        """Which splits and classes were taken, and on a second line what was left out."""
        counts = [f"{len(self.train):,} training"]
        if self.validation is not None:
            counts.append(f"{len(self.validation):,} validation")
        text = f"{self.name}: {', '.join(counts)} and {len(self.test):,} test samples"
        if self.has_automatic_test:
            text += " (a fifth of each class)" if self.classes else " (a fifth of all)"
        if self.classes:
            source = f" from {self.label_note}" if self.label_note else ""
            text += f"; {len(self.classes):,} classes{source}: {listed(self.classes, 80)}"
        elif not self.mask_classes:
            text += f"; no labels, since {self.label_note}" if self.label_note else "; no labels"
        if self.train.masks is not None:
            _, height, width = self.train.masks.shape
            classes = f"{len(self.mask_classes)} classes: {listed(self.mask_classes, 80)}"
            text += f"; masks of {height} x {width} with {classes}"
        return f"{text}\n  left out: {'; '.join(self.left_out)}" if self.left_out else text


@runtime_checkable
class HasSplits(Protocol):
    """What the modules and callbacks need from a DataModule."""

    batch_size: int

    @property
    def splits(self) -> DataSplits: ...
