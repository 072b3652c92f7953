"""Arrays in the cache folder. A cache that is full, read-only or damaged only makes things slower."""

import logging
import math
import os
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike

from diffprobe.errors import RunError
from diffprobe.files import atomic

_MOST_BYTES_IN_MEMORY = 2**28
_BLOCK = 2**24
_CHECKSUM_BYTES = 4


def cache_home() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "diffprobe"
    return Path(os.environ.get("DIFFPROBE_CACHE") or default).expanduser()


def store_array(path: Path, array: np.ndarray) -> None:
    """An .npy file with a checksum at its end, if it can be written."""
    array = np.ascontiguousarray(array)
    try:
        with atomic(path) as file:
            np.save(file, array)
            file.write(_checksum(array))
    except RunError:
        _say_once(f"cannot write to the cache {cache_home()}, so this work will be repeated next time")


def stored_array(path: Path) -> np.ndarray | None:
    """Memory-mapped. None if the file is absent or damaged."""
    try:
        array = np.load(path, mmap_mode="c")
        with path.open("rb") as file:
            file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            return array if file.read() == _checksum(array) else None
    except Exception:  # numpy parses the header as Python, so a damaged one raises errors of many types
        return None


def _checksum(array: np.ndarray) -> bytes:
    of_header = zlib.crc32(f"{array.shape} {array.dtype}".encode())
    return zlib.crc32(array.reshape(-1).data, of_header).to_bytes(_CHECKSUM_BYTES)


@contextmanager
def one_at_a_time(name: str) -> Iterator[None]:
    """Lets one process do some shared work while the others wait, if the cache can hold a lock."""
    with ExitStack() as lock:
        with suppress(OSError):
            (cache_home() / "locks").mkdir(parents=True, exist_ok=True)
            lock.enter_context(FileLock(cache_home() / "locks" / name))
        yield


def scratch_array(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """Room for an array. A large one lies in the cache or the temporary folder, whichever has the space."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= _MOST_BYTES_IN_MEMORY:
        for folder in (cache_home(), Path(tempfile.gettempdir())):
            with suppress(OSError):
                return _on_disk(folder, size).view(dtype).reshape(shape)
    return np.empty(shape, dtype)


def _on_disk(folder: Path, size: int) -> np.ndarray:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        # The blocks are claimed now. A mapped page for which the disk has no room later kills the process.
        for start in range(0, size, _BLOCK):
            file.write(bytes(min(_BLOCK, size - start)))
        file.flush()
        return np.memmap(file, np.uint8, "r+", shape=(size,))


@cache
def _say_once(message: str) -> None:
    logging.getLogger("diffprobe").warning("diffprobe: %s", message)
