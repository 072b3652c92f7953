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
from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError, reading, require_choice, require_positive
from diffprobe.evaluation.data import DataSplits, HasSplits, Split
from diffprobe.metrics.folds import balanced_rows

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
        return replace(self, arguments=self.arguments | {"root": root}) if root and _takes(self.kind, "root") else self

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
        train, test = data.train, data.test
        if size := sides(self.resolution):
            train, test = (replace(split, storage=resized(split.storage, size)) for split in (train, test))
        data = replace(data, train=train, test=test)
        if self.probe_data:
            resolution = list(train.shape[1:]) if len(train.shape) == 3 else None
            other = replace(DataSpec.of(self.probe_data).sized_for(train.shape), resolution=resolution)
            data = other.under(self.arguments.get("root")).open()
        return replace(data, seen=self._subset(train), mirrored=self.flip and len(train.shape) == 3)

    def _subset(self, train: Split) -> Split:
        require_positive(subset_size=self.subset_size)
        if self.subset_size is None:
            return train
        if self.subset_size > len(train):
            raise InputError(f"subset_size is {self.subset_size}, but there are {len(train)} training samples")
        return train.take(balanced_rows(train.targets, self.subset_size, self.subset_seed))


def training_spec(denoiser: Denoiser) -> DataSpec | None:
    """What a run was trained on. A root that does not exist on this machine gives way to the default."""
    if not denoiser.provenance.data:
        return None
    with reading("the checkpoint's description of its data"):
        spec = DataSpec(**denoiser.provenance.data)
        if (root := spec.arguments.get("root")) and not Path(root).is_dir():
            return replace(spec, arguments=spec.arguments | {"root": None})
    return spec


def open_data(
    data: Any,
    denoiser: Denoiser,
    root: str | None = None,
    resolution: Resolution = None,
    arguments: dict[str, Any] | None = None,
) -> DataSplits:
    """`data` is a name, a path, a dictionary of arrays, a DataModule, or None for a run's own data."""
    if isinstance(data, DataSplits):
        return data
    if isinstance(data, Mapping):
        return DataSpec("npz", resolution=resolution).arrange(read_arrays(data, **arguments or {}))
    if not isinstance(data, str | Path | None):
        if not isinstance(data, HasSplits):
            raise InputError(
                f"data must be a name, a path, arrays or a diffprobe DataModule, not {type(data).__name__}"
            )
        return data.splits
    spec = training_spec(denoiser)
    if data is not None:
        asked = DataSpec.of(data)
        same = spec and (spec.kind, spec.arguments.get("path")) == (asked.kind, asked.arguments.get("path"))
        spec = replace(spec, probe_data=None) if spec and same else asked.sized_for(denoiser.shape)
    if spec is None:
        raise InputError(f"{denoiser.provenance.name} does not record its data; give --data")
    spec = replace(spec, arguments=spec.arguments | (arguments or {}), resolution=resolution or spec.resolution)
    return spec.under(root).open()
