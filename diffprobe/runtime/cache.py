"""Features on disk, under a key made of everything that affects them."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from diffprobe import __version__
from diffprobe.cache_files import cache_home, store_array, stored_array
from diffprobe.files import digest
from diffprobe.runtime.ranks import Ranks

_ABANDONED_AFTER_SECONDS = 3600


@dataclass(frozen=True)
class CacheKey:
    """Everything that one array depends on. `model`, `samples`, `output` and `condition` are fingerprints."""

    model: str
    samples: str
    output: str
    sigma: float | None
    input: str
    seed: int | None
    condition: str | None
    bf16: bool
    device_type: str


class FeatureCache:
    """One array a file. When they exceed $DIFFPROBE_CACHE_GB, the least recently used ones are deleted."""

    def __init__(self) -> None:
        self.folder = cache_home() / "features"
        self.limit = float(os.environ.get("DIFFPROBE_CACHE_GB", 20)) * 1e9

    def _path(self, key: CacheKey) -> Path:
        return self.folder / f"{digest(asdict(key), __version__, torch.__version__)}.npy"

    def get(self, key: CacheKey) -> Tensor | None:
        path = self._path(key)
        with suppress(OSError):
            os.utime(path)  # marks it as used
        array = stored_array(path)
        return None if array is None else torch.from_numpy(array)

    def put(self, key: CacheKey, value: Tensor) -> None:
        if value.nbytes < self.limit:
            store_array(self._path(key), value.numpy())

    def get_on_all(self, keys: Sequence[CacheKey], ranks: Ranks) -> list[Tensor | None]:
        """The arrays that every rank finds, since nodes may each have a cache of their own. Collective."""
        stored = [self.get(key) for key in keys]
        found_by_rank = ranks.gather([array is not None for array in stored])
        return [array if all(found[at] for found in found_by_rank) else None for at, array in enumerate(stored)]

    def put_on_writer(self, arrays: dict[CacheKey, Tensor], ranks: Ranks) -> None:
        if ranks.is_writer:
            for key, array in arrays.items():
                self.put(key, array)
            self.trim()

    def get_or_make(self, key: CacheKey, make: Callable[[], Tensor], ranks: Ranks) -> Tensor:
        """Collective."""
        (array,) = self.get_on_all([key], ranks)
        if array is None:
            array = make()
            self.put_on_writer({key: array}, ranks)
        return array

    def trim(self) -> None:
        with suppress(OSError):  # another process may be trimming too, or the folder is read-only
            statuses = {path: path.stat() for path in self.folder.iterdir()}
            kept_bytes = 0
            for path in sorted(statuses, key=lambda path: statuses[path].st_mtime, reverse=True):
                status = statuses[path]
                if path.suffix == ".partial":
                    if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                        path.unlink()
                    continue
                kept_bytes += status.st_size
                if kept_bytes > self.limit:
                    path.unlink()
