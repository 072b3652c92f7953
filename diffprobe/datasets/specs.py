"""From a name, a path or a checkpoint's plain description to data."""

import inspect
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from diffprobe.datasets.arrays import read_npz
from diffprobe.datasets.assembly import apart_from
from diffprobe.datasets.folder import read_folder
from diffprobe.datasets.named import draw_molrg, read_cifar10, read_cifar100, read_digits, read_flowers
from diffprobe.datasets.resizing import Resolution, at_size, in_colour_for, sides
from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.datasets.subsets import balanced_rows
from diffprobe.datasets.table_rows import TABLE_SUFFIXES
from diffprobe.errors import InputError, require_choice, require_positive

NAMED: dict[str, Callable[..., DataSplits]] = {
    "cifar10": read_cifar10,
    "cifar100": read_cifar100,
    "flowers102": read_flowers,
    "digits": read_digits,
    "molrg": draw_molrg,
}
READERS: dict[str, Callable[..., DataSplits]] = {**NAMED, "folder": read_folder, "npz": read_npz}
_SUFFIXES_OF_IMAGE_SETS = (".zip", *TABLE_SUFFIXES)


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
            raise InputError(f"unknown data set {str(source)!r}; give a folder, a file or one of {', '.join(NAMED)}")
        if path.is_dir() or path.suffix.lower() in _SUFFIXES_OF_IMAGE_SETS:
            return cls("folder", {"path": str(path)})
        if not zipfile.is_zipfile(path):
            raise InputError(f"cannot read {path}: it is no whole .npz, .zip or file of labels")
        return cls("npz", {"path": str(path)})

    def sized_for(self, shape: tuple[int, ...]) -> "DataSpec":
        """Image files have no size of their own, so they take a model's."""
        if len(shape) != 3 or shape[0] not in (1, 3) or not _takes(self.kind, "channels"):
            return self
        return replace(self, resolution=list(shape[1:]), arguments=self.arguments | {"channels": shape[0]})

    def under(self, root: str | None) -> "DataSpec":
        """Looks for a named set in `root`, if one is given."""
        if not root or not _takes(self.kind, "root"):
            return self
        return replace(self, arguments=self.arguments | {"root": root})

    def at(self, path: str) -> "DataSpec":
        return replace(self, arguments=self.arguments | {"path": path})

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
            data = at_size(data, size)
        shape = data.seen.shape
        are_images = len(shape) == 3
        data = replace(data, seen=self._subset(data.seen), mirrored=self.flip and are_images)
        if not self.probe_data:
            return data
        spec = DataSpec.of(self.probe_data).sized_for(shape).under(self.arguments.get("root"))
        probed = replace(spec, resolution=list(shape[1:]) if are_images else None).open()
        return apart_from(data, in_colour_for(shape, probed)).for_denoiser_of(data)

    def _subset(self, train: Split) -> Split:
        require_positive(subset_size=self.subset_size)
        if self.subset_size is None:
            return train
        if self.subset_size > len(train):
            raise InputError(f"subset_size is {self.subset_size}, but there are {len(train)} training samples")
        return train.take(balanced_rows(train.targets, self.subset_size, self.subset_seed))
