"""Labels and splits that lie in a file beside the images: dataset.json, a CSV, or a list such as train.txt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from diffprobe.datasets.folder_splits import Entry
from diffprobe.datasets.listing import File
from diffprobe.datasets.roles import role_of, words
from diffprobe.datasets.table_rows import TABLE_SUFFIXES, Rows, read_rows
from diffprobe.errors import InputError, listed
from diffprobe.files import as_text

_LABEL_HEADERS = {"label", "labels", "class", "classes", "category", "target"}
_SPLIT_HEADERS = ("split", "set", "subset", "partition", "usage", "data set")
_WORDS_OF_LABEL_FILES = {"label", "labels", "annotation", "annotations"}
_WORDS_OF_MAIN_TABLES = {"data", "dataset", "metadata", "index", "list", "all", "truth", "gt"}
# A competition's sample submission and a model's predictions name the test images too, with labels that are not true.
_WORDS_OF_ANSWERS = {
    "submission",
    "sample",
    "pred",
    "preds",
    "prediction",
    "predictions",
    "result",
    "results",
    "output",
}
_NO_VALUE = ("NA", "N/A", "#N/A", "nan", "NaN", "NULL", "null")
_ROWS_TRIED = 200
_LARGEST_OTHER_FILE = 2**27
_MOST_TABLES_IN_A_FOLDER = 20


@dataclass(frozen=True)
class LabelTable:
    """What one `file` says about the images.

    Attributes:
        file: The file.
        labels: Each image's label. It is empty if the file has none, or if they cannot be told.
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


class ImageIndex:
    """Finds an image by any ending of its path, with or without its suffix."""

    def __init__(self, images: Sequence[File]) -> None:
        self._by_ending: dict[tuple[str, str], list[File]] = {}
        for image in images:
            for folder in {"", image.name.parent.name}:
                self._by_ending.setdefault((folder, image.name.stem), []).append(image)

    def find(self, text: str, role: str | None = None) -> list[File]:
        """The images that match best. Of several, those in a folder of the `role` are meant."""
        name = PurePosixPath(as_text(text).replace("\\", "/"))
        endings = [(folder, stem) for folder in (name.parent.name, "") for stem in (name.name, name.stem)]
        candidates = next(filter(None, map(self._by_ending.get, endings)), [])
        scores = [_agreement(name, image, role) for image in candidates]
        best = max(scores, default=None)
        return [image for image, score in zip(candidates, scores, strict=True) if score == best]


def _agreement(name: PurePosixPath, image: File, role: str | None) -> tuple[int, bool, bool]:
    folders = image.name.parts[:-1]
    shared = sum(own == given for own, given in zip(folders[::-1], name.parts[:-1][::-1], strict=False))
    return shared, role in map(role_of, folders), name.suffix == image.name.suffix


def find_tables(files: Sequence[File], entries: Sequence[Entry], label_column: str | None) -> list[LabelTable]:
    """A class folder's own files, such as boxes, are not opened. Nor are captions or records, one for each image."""
    candidates = [file for file in files if _may_hold_labels(file)]
    if not candidates:
        return []
    class_folders = {entry.file.name.parents[len(entry.folders) - 1] for entry in entries if entry.folders}
    stems = {entry.file.name.with_suffix("") for entry in entries}
    crowds = Counter(file.name.parent for file in candidates)
    index = ImageIndex([entry.file for entry in entries])
    tables = []
    for file in candidates:
        is_of_one_class = not class_folders.isdisjoint(file.name.parents) and not _is_named_as_labels(file)
        is_of_one_image = file.name.with_suffix("") in stems or crowds[file.name.parent] > _MOST_TABLES_IN_A_FOLDER
        if is_of_one_class or is_of_one_image:
            continue
        try:
            tables.append(read_label_table(file, index, label_column))
        except InputError:
            if _is_named_as_labels(file) or file.name.suffix.lower() == ".csv":
                raise
    return [table for table in tables if table]


def _may_hold_labels(file: File) -> bool:
    if file.name.suffix.lower() not in TABLE_SUFFIXES:
        return False
    is_an_answer = bool(_WORDS_OF_ANSWERS & set(words(file.name.stem)))
    return _is_named_as_labels(file) or (not is_an_answer and file.stamp()[1] <= _LARGEST_OTHER_FILE)


def _is_named_as_labels(file: File) -> bool:
    own = set(words(file.name.stem))
    return file.name.name == "dataset.json" or bool(
        _WORDS_OF_LABEL_FILES & own and not (_WORDS_OF_ANSWERS - {"sample"}) & own
    )


def read_label_table(
    file: File, index: ImageIndex, label_column: str | None, is_named_by_user: bool = False
) -> LabelTable | None:
    """None if no column of the file names the images."""
    rows = read_rows(file)
    naming = _naming_column(rows, index)
    if naming is None:
        return None
    header, rows = _header_and_body(rows, naming, index)
    splitting = next((at for at, name in enumerate(header) if _names_a_split(name)), None)
    roles = _roles(file, header, rows, splitting)
    matches = [index.find(row[naming], role or "train") for row, role in zip(rows, roles, strict=True)]
    for row, images in zip(rows, matches, strict=True):
        if len(images) > 1:
            return LabelTable(
                file, doubt=f"{row[naming]!r} in {file.name} could be {listed((each.name for each in images), 80)}"
            )
    others = [at for at in range(len(header)) if at not in (naming, splitting) and (header[at] or not any(header))]
    named = _label_columns(header, others, label_column)
    if not named and label_column is None and (is_named_by_user or _is_a_main_table(file)):
        candidates = others if any(header) else others[:1]
    else:
        candidates = named
    labels, doubt = _labels(file, rows, matches, candidates)
    if not labels and not doubt and others and any(header):
        columns = listed((repr(header[at]) for at in others), 100)
        doubt = f"{file.name} has the columns {columns}; name one that holds classes as label_column"
    role_of_image = {images[0]: role for images, role in zip(matches, roles, strict=True) if images and role}
    is_a_guess = not named and not _is_named_as_labels(file)
    return LabelTable(file, labels, role_of_image, doubt, matches.count([]), is_a_guess)


def _is_a_main_table(file: File) -> bool:
    """Only such a file's one other column is taken for labels. That of sizes.csv is not."""
    return _is_named_as_labels(file) or bool(
        role_of(file.name.stem) or _WORDS_OF_MAIN_TABLES & set(words(file.name.stem))
    )


def _naming_column(rows: Rows, index: ImageIndex) -> int | None:
    """The column that names the most different images. A row number or a label may equal a stem, but has no suffix."""
    tried = rows[:: max(1, len(rows) // _ROWS_TRIED)]
    scores = {}
    for column, cells in enumerate(zip(*tried, strict=True)):
        found = {cell for cell in cells if index.find(cell)}
        with_suffix = sum(bool(PurePosixPath(cell).suffix) for cell in found)
        if len(found) > len(tried) / 2 or with_suffix:
            scores[column] = (with_suffix, bool(rows[0][column]), len(found))
    return max(scores, key=lambda column: scores[column], default=None)


def _header_and_body(rows: Rows, naming: int, index: ImageIndex) -> tuple[list[str], Rows]:
    """Titles and notes may stand above the header. Without a header, its cells are empty."""
    first = next(at for at, row in enumerate(rows) if index.find(row[naming]))
    above = [at for at in range(first) if rows[at][naming] and not PurePosixPath(rows[at][naming]).suffix]
    if not above:
        return [""] * len(rows[0]), rows
    columns = list(range(len(rows[0])))
    at = max(above, key=lambda at: (bool(_label_columns(rows[at], columns, None)), sum(map(bool, rows[at]))))
    return rows[at], rows[at + 1 :]


def _names_a_split(header: str) -> bool:
    """Such as `split`, or `is_valid` above true and false."""
    return " ".join(words(header)) in _SPLIT_HEADERS or (words(header)[:1] == ["is"] and role_of(header) is not None)


def _roles(file: File, header: list[str], rows: Rows, column: int | None) -> list[str | None]:
    """Each row's split. A file called train.csv, or one in the train folder, is about that split."""
    if column is None:
        return [next(filter(None, map(role_of, reversed(file.name.parts))), None)] * len(rows)
    cells = [row[column] for row in rows]
    if marked := role_of(header[column]):
        unmarked = "test" if marked == "train" else "train"
        return [marked if cell.lower() in ("1", "true", "yes") else unmarked for cell in cells]
    unknown = {cell for cell in cells if cell and role_of(cell) is None}
    if unknown:
        raise InputError(
            f"the column {header[column]!r} of {file.path} holds {listed(sorted(unknown), 60)}; call the splits train, "
            "val and test, or rename the column"
        )
    return [role_of(cell) for cell in cells]


def _label_columns(header: list[str], others: list[int], asked: str | None) -> list[int]:
    """The column that was asked for, else those called label or the like, else those with such a word in their name."""
    if asked is not None:
        return [at for at in others if header[at] == asked]
    exact = [at for at in others if header[at].lower() in _LABEL_HEADERS]
    return exact or [at for at in others if set(words(header[at])) & _LABEL_HEADERS]


def _labels(file: File, rows: Rows, matches: list[list[File]], columns: list[int]) -> tuple[dict[File, str], str]:
    """Each image's label, if there is one column and it holds classes. Otherwise none, and perhaps a reason."""
    cells = [_plain_label(row[columns[0]]) for row in rows] if len(columns) == 1 else []
    if not _look_like_classes(cells):
        return {}, ""
    labels: dict[File, str] = {}
    for images, label in zip(matches, cells, strict=True):
        if images and labels.setdefault(images[0], label) != label:
            return {}, f"{file.name} gives {images[0].name} several labels"
    return labels, ""


def _look_like_classes(cells: list[str]) -> bool:
    """Captions, measurements and lists of labels do not."""
    values = set(cells) - {""}
    if not values or any(re.fullmatch(r"\[.*\]|-?\d*\.\d+", value) for value in values):
        return False
    return len(values) < len(cells) or all(value.isdecimal() for value in values)


def _plain_label(cell: str) -> str:
    """pandas writes whole numbers as 3.0 once a column has a gap."""
    return "" if cell in _NO_VALUE else re.sub(r"^(-?\d+)\.0$", r"\1", as_text(cell))
