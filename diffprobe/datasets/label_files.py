"""Labels that lie in a file beside the images: dataset.json, a CSV, or a list such as val_annotations.txt."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from diffprobe.datasets.listing import File
from diffprobe.datasets.roles import role_of, words
from diffprobe.errors import InputError, listed, reading
from diffprobe.files import as_text

LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_LABEL_HEADERS = ("label", "labels", "class", "classes", "category", "target")
_SPLIT_HEADERS = ("split", "set", "subset", "partition", "data set")
_WORDS_OF_LABEL_FILES = {"label", "labels", "annotation", "annotations"}
_ROWS_TRIED = 200
_LARGEST_OTHER_FILE = 2**27

Rows = list[list[str]]


@dataclass(frozen=True)
class LabelTable:
    """What one `file` says about the images.

    Attributes:
        file: The file.
        labels: Each image's label. It is empty if the file names images and its labels cannot be told.
        roles: Each image's split, if the file gives one.
        doubt: Why its labels cannot be told.
        missing: How many of its rows name an image that is not there.
        is_a_guess: Whether neither the file's name nor the column's says that these are labels.
    """

    file: File
    labels: dict[File, str] = field(default_factory=dict)
    roles: dict[File, str] = field(default_factory=dict)
    doubt: str = ""
    missing: int = 0
    is_a_guess: bool = False


@dataclass(frozen=True)
class _Columns:
    name: int
    label: int
    split: int | None


class ImageIndex:
    """Finds an image by any ending of its path, with or without its suffix."""

    def __init__(self, images: Sequence[File]) -> None:
        self._by_stem: dict[str, list[File]] = {}
        for image in images:
            self._by_stem.setdefault(image.name.stem, []).append(image)

    def find(self, text: str, role: str | None) -> list[File]:
        """The images that match best. Of several, those in a folder of the `role` are meant."""
        name = PurePosixPath(as_text(text).replace("\\", "/"))
        candidates = self._by_stem.get(name.name) or self._by_stem.get(name.stem, [])
        scores = [_agreement(name, image, role) for image in candidates]
        best = max(scores, default=None)
        return [image for image, score in zip(candidates, scores, strict=True) if score == best]


def _agreement(name: PurePosixPath, image: File, role: str | None) -> tuple[int, bool, bool]:
    folders = image.name.parts[:-1]
    shared = sum(own == given for own, given in zip(folders[::-1], name.parts[:-1][::-1], strict=False))
    return shared, role in map(role_of, folders), name.suffix == image.name.suffix


def may_hold_labels(file: File) -> bool:
    """A competition's sample submission names the test images too, with made-up labels."""
    if file.name.suffix.lower() not in LABEL_SUFFIXES or "submission" in file.name.name.lower():
        return False
    return is_named_as_labels(file) or file.stamp()[1] <= _LARGEST_OTHER_FILE


def is_named_as_labels(file: File) -> bool:
    return file.name.name == "dataset.json" or bool(_WORDS_OF_LABEL_FILES & set(words(file.name.stem)))


def read_label_table(file: File, index: ImageIndex, label_column: str | None = None) -> LabelTable | None:
    """None if no column of the file names the images."""
    try:
        with reading(file.path):
            rows = _rows(file)
    except InputError:
        if is_named_as_labels(file) or file.name.suffix.lower() == ".csv":
            raise
        return None
    naming = _naming_column(rows, index)
    if naming is None:
        return None
    header, rows = _header_and_body(rows, naming, index)
    has_header = any(header)
    splitting = next((at for at, name in enumerate(header) if " ".join(words(name)) in _SPLIT_HEADERS), None)
    others = [at for at in range(len(header)) if at not in (naming, splitting) and (header[at] or not has_header)]
    named = _label_columns(header, others, label_column)
    candidates = named if named or label_column else others[: len(others) if has_header else 1]
    if len(candidates) != 1 or not _look_like_classes([row[candidates[0]] for row in rows]):
        columns = listed((repr(header[at]) for at in others), 100)
        doubt = f"{file.name} has the columns {columns}; name one that holds classes as label_column"
        return LabelTable(file, doubt=doubt if has_header and others else "")
    table = _matched(file, rows, _Columns(naming, candidates[0], splitting), index)
    return replace(table, is_a_guess=not named and not is_named_as_labels(file))


def _header_and_body(rows: Rows, naming: int, index: ImageIndex) -> tuple[list[str], Rows]:
    """Titles and notes may stand above the header. Without a header, its cells are empty."""
    first = next(at for at, row in enumerate(rows) if index.find(row[naming], None))
    above = [at for at in range(first) if rows[at][naming] and not PurePosixPath(rows[at][naming]).suffix]
    if not above:
        return [""] * len(rows[0]), rows
    columns = list(range(len(rows[0])))
    at = max(above, key=lambda at: (bool(_label_columns(rows[at], columns, None)), sum(map(bool, rows[at]))))
    return rows[at], rows[at + 1 :]


def _matched(file: File, rows: Rows, columns: _Columns, index: ImageIndex) -> LabelTable:
    """A file called train.csv, or one in the train folder, is about that split."""
    role_of_file = next(filter(None, map(role_of, reversed(file.name.parts))), None)
    labels: dict[File, str] = {}
    roles = {}
    missing = 0
    for row in rows:
        name = row[columns.name]
        role = role_of_file if columns.split is None else role_of(row[columns.split])
        images = index.find(name, role or "train")
        if not images:
            missing += 1
            continue
        if len(images) > 1:
            return LabelTable(
                file, doubt=f"{name!r} in {file.name} could be {listed((each.name for each in images), 80)}"
            )
        label = _plain_label(row[columns.label])
        if labels.setdefault(images[0], label) != label:
            return LabelTable(file, doubt=f"{file.name} gives {name} several labels")
        if role:
            roles[images[0]] = role
    if columns.split is not None and 0 < len(roles) < len(labels):
        return LabelTable(file, doubt=f"{file.name} has splits that are not called train, val or test")
    return LabelTable(file, labels, roles, missing=missing)


def _rows(file: File) -> Rows:
    """Rows of equal length, with a header if the file has one."""
    text = file.read().decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise InputError(f"{file.path} is not UTF-8 text; save it as that")
    suffix = file.name.suffix.lower()
    if suffix == ".json":
        rows = _json_rows(json.loads(text))
    elif suffix == ".jsonl":
        rows = _json_rows([json.loads(line) for line in text.splitlines() if line.strip()])
    else:
        lines = text.strip().splitlines() or [""]
        typical_line = max(lines[len(lines) // 2 :][:3], key=len)
        delimiter = max("\t;,", key=typical_line.count)
        if delimiter in typical_line or suffix != ".txt":
            rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
        else:
            rows = [line.rsplit(maxsplit=1) for line in lines]
    rows = [[cell.strip() for cell in row] for row in rows if any(row)]
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _json_rows(content: object) -> Rows:
    """From {"labels": [[name, label], ...]} as EDM and StyleGAN write it, from {name: label}, or from records."""
    if isinstance(content, dict):
        content = content.get("labels", content)
    if isinstance(content, dict):
        content = [[name, label] for name, label in content.items()]
    if not isinstance(content, list) or not content:
        return []
    if all(isinstance(record, dict) for record in content):
        header = list(content[0])
        content = [header, *([record.get(name) for name in header] for record in content)]
    return [["" if cell is None else str(cell) for cell in row] for row in content if isinstance(row, list)]


def _naming_column(rows: Rows, index: ImageIndex) -> int | None:
    """The column that names the most different images. A row number or a label may equal a stem, but has no suffix."""
    tried = rows[:: max(1, len(rows) // _ROWS_TRIED)]
    scores = {}
    for column, cells in enumerate(zip(*tried, strict=True)):
        found = {cell for cell in cells if index.find(cell, None)}
        with_suffix = sum(bool(PurePosixPath(cell).suffix) for cell in found)
        if len(found) > len(tried) / 2 or with_suffix:
            scores[column] = (with_suffix, bool(rows[0][column]), len(found))
    return max(scores, key=lambda column: scores[column], default=None)


def _label_columns(header: list[str], others: list[int], asked: str | None) -> list[int]:
    """The column that was asked for, else those called label or the like, else those with such a word in their name."""
    if asked is not None:
        return [at for at in others if header[at] == asked]
    exact = [at for at in others if header[at].lower() in _LABEL_HEADERS]
    return exact or [at for at in others if set(words(header[at])) & set(_LABEL_HEADERS)]


def _look_like_classes(cells: list[str]) -> bool:
    """Captions, measurements and lists of labels do not."""
    values = set(map(_plain_label, cells))
    if any(re.fullmatch(r"\[.*\]|-?\d*\.\d+", value) for value in values):
        return False
    return len(values) < len(cells) or len(cells) == 1


def _plain_label(cell: str) -> str:
    """pandas writes whole numbers as 3.0 once a column has a gap."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", as_text(cell))
