"""The files in a folder or a zip archive."""

import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from diffprobe.errors import InputError, listed, reading
from diffprobe.files import as_text


@dataclass(frozen=True)
class File:
    """`name` is its path below the root, as text. It lies at `path`, or is the member `path` of an `archive`."""

    name: PurePosixPath
    path: str
    archive: zipfile.ZipFile | None = None

    def read(self) -> bytes:
        return self.archive.read(self.path) if self.archive else Path(self.path).read_bytes()

    def stamp(self) -> tuple[str, int, int, int]:
        """It changes when the content does."""
        if self.archive:
            member = self.archive.getinfo(self.path)
            return f"{self.archive.filename}/{self.path}", member.file_size, member.CRC, 0
        with reading(self.path):
            status = Path(self.path).stat()
        return self.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class Listing:
    """`files` are in an order that ignores formats and file systems. `left_out` says what was passed over."""

    files: list[File] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def list_files(root: Path) -> Listing:
    """All but hidden files."""
    listing = _list_folder(root) if root.is_dir() else _list_archive(root)
    listing.files.sort(key=lambda file: (file.name.parts[:-1], file.name.stem, file.name.suffix))
    return listing


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _list_archive(path: Path) -> Listing:
    with reading(path):
        archive = zipfile.ZipFile(path)
    listing = Listing()
    for member in archive.infolist():
        name = PurePosixPath(as_text(member.filename))
        if not member.is_dir() and all(map(_is_visible, name.parts)):
            listing.files.append(File(name, member.filename, archive))
    return listing


def _list_folder(root: Path) -> Listing:
    listing = Listing()
    broken = []
    repeats = []
    empty = []
    pending: list[tuple[Path, PurePosixPath, tuple[Path, ...]]] = [(root, PurePosixPath(), (root.resolve(),))]
    while pending:
        folder, name, ancestors = pending.pop()
        with reading(folder):
            entries = [entry for entry in os.scandir(folder) if _is_visible(entry.name)]
        if not entries and name.parts:
            empty.append(name)
        for entry in entries:
            own_name = name / as_text(entry.name)
            if entry.is_symlink() and not Path(entry.path).exists():
                broken.append(own_name)
            elif not entry.is_dir():
                listing.files.append(File(own_name, entry.path))
            elif entry.is_symlink() and _is_listed_elsewhere(Path(entry.path).resolve(), ancestors):
                repeats.append(own_name)
            else:
                pending.append((Path(entry.path), own_name, (*ancestors, Path(entry.path).resolve())))
    if broken:
        raise InputError(f"{root} has links that lead nowhere: {listed(sorted(broken))}; mend or remove them")
    if repeats:
        listing.left_out.append(f"links to folders that are read anyway: {listed(sorted(repeats), 80)}")
    if empty:
        listing.left_out.append(f"empty folders: {listed(sorted(empty), 80)}")
    return listing


def _is_listed_elsewhere(target: Path, ancestors: tuple[Path, ...]) -> bool:
    """Whether a link leads back up, or to another folder under the root, which is the first of the `ancestors`."""
    root = ancestors[0]
    if any(ancestor.is_relative_to(target) for ancestor in ancestors):
        return True
    return target.is_relative_to(root) and all(map(_is_visible, target.relative_to(root).parts))
