"""From a name, a path or a checkpoint's plain description to data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from diffprobe.datasets.arrays import read_arrays, read_npz
from diffprobe.datasets.common import Resolution, resized, sides
from diffprobe.datasets.folder import read_folder
from diffprobe.datasets.named import draw_molrg, read_cifar10, read_cifar100, read_digits, read_flowers
from diffprobe.datasets.splits import DataSplits, HasSplits, Split
from diffprobe.datasets.subsets import balanced_rows
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, reading, require_choice, require_positive

NAMED: dict[str, Callable[..., DataSplits]] = {
    "cifar10": read_cifar10,
    "cifar100": read_cifar100,
    "flowers102": read_flowers,
    "digits": read_digits,
    "molrg": draw_molrg,
}
READERS: dict[str, Callable[..., DataSplits]] = {**NAMED, "folder": read_folder, "npz": read_npz}


def _takes(kind: str, argument: str) -> bool:
    return argument in inspect.signature(READERS[kind]).parameters


@dataclass(frozen=True)
class DataSpec:
    """A reader with its arguments, then what is done with its result. Plain values only."""

    kind: str
    arguments: dict[str, Any] = field(default_factory=dict)
    resolution: Resolution = None
    subset_size: int | None = None
    subset_seed: int = 0
    flip: bool = True
    probe_data: str | None = None

    @classmethod
    def of(cls, source: str | Path) -> "DataSpec":
        if source in NAMED:
            return cls(str(source))
        path = Path(source).expanduser().absolute()
        if not path.exists():
            raise InputError(
                f"unknown data set {str(source)!r}; give a folder, an .npz file or one of {', '.join(NAMED)}"
            )
        return cls("folder" if path.is_dir() else "npz", {"path": str(path)})

    def sized_for(self, shape: tuple[int, ...]) -> "DataSpec":
        """Image files have no size of their own, so they take a model's."""
        if len(shape) != 3 or not _takes(self.kind, "channels"):
            return self
        return replace(self, resolution=list(shape[1:]), arguments=self.arguments | {"channels": shape[0]})

    def under(self, root: str | None) -> "DataSpec":
        """Looks for a named set in `root`, if one is given."""
        if not root or not _takes(self.kind, "root"):
            return self
        return replace(self, arguments=self.arguments | {"root": root})

    def is_same_source(self, other: "DataSpec") -> bool:
        return self.kind == other.kind and self.arguments.get("path") == other.arguments.get("path")

    def open(self) -> DataSplits:
        require_choice("data set", self.kind, READERS)
        size = {"resolution": self.resolution} if _takes(self.kind, "resolution") else {}
        try:
            data = READERS[self.kind](**self.arguments, **size)
        except TypeError as error:
            raise InputError(f"bad arguments for {self.kind}: {error}") from error
        return replace(self.arrange(data), spec=asdict(self))

    def arrange(self, data: DataSplits) -> DataSplits:
        """Applies the resolution, takes the subset, and swaps in the probe's own data."""
        if size := sides(self.resolution):
            train = replace(data.train, storage=resized(data.train.storage, size))
            test = replace(data.test, storage=resized(data.test.storage, size))
            data = replace(data, train=train, test=test)
        seen = self._subset(data.train)
        are_images = len(seen.shape) == 3
        if self.probe_data:
            spec = DataSpec.of(self.probe_data).sized_for(seen.shape).under(self.arguments.get("root"))
            data = replace(spec, resolution=list(seen.shape[1:]) if are_images else None).open()
        return replace(data, seen=seen, mirrored=self.flip and are_images)

    def _subset(self, train: Split) -> Split:
        require_positive(subset_size=self.subset_size)
        if self.subset_size is None:
            return train
        if self.subset_size > len(train):
            raise InputError(f"subset_size is {self.subset_size}, but there are {len(train)} training samples")
        return train.take(balanced_rows(train.targets, self.subset_size, self.subset_seed))


def training_spec(model: Encoder) -> DataSpec | None:
    """What a run was trained on. A root that does not exist on this machine gives way to the default."""
    if not model.provenance.data:
        return None
    with reading("the checkpoint's description of its data"):
        spec = DataSpec(**model.provenance.data)
        if (root := spec.arguments.get("root")) and not Path(root).is_dir():
            return replace(spec, arguments=spec.arguments | {"root": None})
    return spec


def open_data(
    data: Any,
    model: Encoder,
    root: str | None = None,
    resolution: Resolution = None,
    arguments: dict[str, Any] | None = None,
) -> DataSplits:
    """`data` is a name, a path, a dictionary of arrays, a DataModule, or None for a run's own data."""
    if isinstance(data, DataSplits):
        return data
    if isinstance(data, Mapping):
        return DataSpec("npz", resolution=resolution).arrange(read_arrays(data, **arguments or {}))
    if isinstance(data, str | Path | None):
        spec = _spec_for(data, model)
        spec = replace(spec, arguments=spec.arguments | (arguments or {}), resolution=resolution or spec.resolution)
        return spec.under(root).open()
    if not isinstance(data, HasSplits):
        raise InputError(f"data must be a name, a path, arrays or a diffprobe DataModule, not {type(data).__name__}")
    return data.splits


def _spec_for(source: str | Path | None, model: Encoder) -> DataSpec:
    """The data that a run was trained on keep that run's resolution and other settings."""
    trained_on = training_spec(model)
    if source is None:
        if trained_on is None:
            raise InputError(f"{model.provenance.name} does not record its data; give --data")
        return trained_on
    asked = DataSpec.of(source)
    if trained_on and trained_on.is_same_source(asked):
        return replace(trained_on, probe_data=None)
    return asked.sized_for(model.shape)
