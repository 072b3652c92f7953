"""Arrays that arrive together, batch by batch, and are needed one at a time."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO

import numpy as np
import torch
from torch import Tensor

from diffprobe.cache_files import cache_home


class Spool(ExitStack):
    """They wait in a nameless file in the cache until its block ends. What the disk has no room for stays in memory."""

    def __init__(self) -> None:
        super().__init__()
        self._file: IO[bytes] | None = None
        self._parts: list[list[Tensor | int]] = []
        with suppress(OSError):
            cache_home().mkdir(parents=True, exist_ok=True)
            self._file = self.enter_context(tempfile.TemporaryFile(dir=cache_home(), buffering=0))  # noqa: SIM115

    def __len__(self) -> int:
        return len(self._parts)

    def append(self, arrays: Sequence[Tensor]) -> None:
        """The next rows (B, ...) of each array, on the CPU."""
        if not self._parts:
            self._parts = [[] for _ in arrays]
        for parts, array in zip(self._parts, arrays, strict=True):
            parts.append(self._stored(array))

    def read(self, number: int) -> Tensor:
        """All rows of one array."""
        return torch.cat([part if isinstance(part, Tensor) else self._load(part) for part in self._parts[number]])

    def _stored(self, array: Tensor) -> Tensor | int:
        """Where it starts in the file, or else the array itself."""
        if self._file is not None:
            with suppress(OSError):
                start = self._file.seek(0, os.SEEK_END)
                np.save(self._file, array.contiguous().numpy())
                return start
        return array

    def _load(self, start: int) -> Tensor:
        assert self._file is not None
        self._file.seek(start)
        return torch.from_numpy(np.load(self._file))
