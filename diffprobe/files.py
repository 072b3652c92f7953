"""Files that survive a kill: atomic writes, folder locks and content digests."""

import hashlib
import json
import os
import re
import sys
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from diffprobe.errors import InputError, RunError


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content replaces `path` in one step, or not at all."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:  # torch.save reports a full disk as a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise RunError(f"cannot write {path}: {cause}") from error


def remove_partial(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left in `folder`. The caller holds the lock on it, or on `name`."""
    for leftover in folder.glob(f".{name}.*.partial"):
        leftover.unlink(missing_ok=True)


def file_name(text: str, kept: str = ".=+-") -> str:
    """A user's text as part of a file's name. Letters, digits and the signs in `kept` stay."""
    return re.sub(rf"[^\w{re.escape(kept)}]+", "-", os.fsdecode(text.encode(sys.getfilesystemencoding(), "replace")))


def distinct_ending(path: str, paths: Iterable[str]) -> str:
    """As few of a path's last parts as tell it from the other `paths`."""
    parts = Path(path).parts
    others = [other for other in paths if other != path]
    for length in range(1, len(parts)):
        if all(Path(other).parts[-length:] != parts[-length:] for other in others):
            return "/".join(parts[-length:])
    return path


def as_text(name: str) -> str:
    """A file's name as the same text in any locale, and on macOS, which stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as stream:
        stream.write(text.encode(errors="surrogateescape"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, default=str) + "\n")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Own `folder`. The system drops the lock with the process, so a killed run leaves none behind."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is working in {folder}; wait, or choose another folder") from None
    with held:
        for part in ("", "checkpoints", "features"):  # other subfolders may belong to other processes
            remove_partial(folder / part)
        yield


def described(changes: Sequence["Difference"]) -> str:
    """For a message: the first few changes, each cut short."""
    return "; ".join(str(change)[:150] for change in changes[:3])


def digest(*parts: Any) -> str:
    """A stable name for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Difference:
    """The value under a dotted `key` was `old` and is now `new`."""

    key: str
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.key} was {self.old!r}, is now {self.new!r}"


def differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[Difference]:
    """Where two nested dictionaries differ. A missing key counts as None."""
    found = []
    for key in old | new:
        before = old.get(key)
        after = new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            found += differences(before, after, f"{prefix}{key}.")
        elif before != after:
            found.append(Difference(f"{prefix}{key}", before, after))
    return found
