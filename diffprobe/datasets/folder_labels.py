"""Where the labels of a folder's images come from: a file, the folders that they lie in, or their own names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from diffprobe.datasets.folder_splits import Entry, by_top_folder
from diffprobe.datasets.label_files import LabelTable
from diffprobe.datasets.listing import File
from diffprobe.datasets.roles import UNUSED, words
from diffprobe.errors import InputError, listed

_SHARD = re.compile(r"(.*[-_ ])?(shard|part|batch|chunk|fold|split|set|images?|imgs?)[-_ ]?\d+", re.IGNORECASE)
_PADDED_NUMBER = re.compile(r"\d{4,}")
_CLASS_IN_NAME = re.compile(r"([^\W\d]+)\.\d+")
_WORDS_OF_IMAGES = {"images", "imgs"}
_WORDS_OF_TARGETS = {"masks", "labels", "annotations", "segmentation", "segmentations"}
_INSIST = "if they are, set `labels: folders` among the data's arguments"

Splits = dict[str, list[Entry]]


@dataclass(frozen=True)
class Labelling:
    """The splits with their labels, and the `source` of those in words. Without a source, `doubt` may say why."""

    splits: Splits
    source: str = ""
    doubt: str = ""
    are_folder_names: bool = False
    left_out: list[str] = field(default_factory=list)


def from_folders(splits: Splits, where: str) -> Labelling:
    """Each image's first folder is its class. A split that has no folders has no labels."""
    if not any(entry.folders for entry in splits["train"]):
        return Labelling(splits)
    labelled = {}
    for role, entries in splits.items():
        loose = [entry for entry in entries if not entry.folders]
        if loose and len(loose) < len(entries):
            raise InputError(
                f"{loose[0].file.name} in {where} lies beside class folders, so its class is unknown; move it into one"
            )
        labelled[role] = [replace(entry, label="".join(entry.folders[:1])) for entry in entries]
    return Labelling(labelled, "the folders' names", are_folder_names=True)


def with_listed_splits(splits: Splits, tables: Sequence[LabelTable], left_out: list[str]) -> Splits:
    """Tables may set some of the training folder's images apart, for a split that has no folder of its own."""
    roles = {image: role for table in tables for image, role in table.roles.items() if role not in splits}
    parted: Splits = {}
    for entry in splits["train"]:
        parted.setdefault(roles.get(entry.file, "train"), []).append(entry)
    if "train" not in parted:
        return splits
    if UNUSED in parted:
        left_out.append(f"{len(parted.pop(UNUSED)):,} images of no split")
    return splits | parted


def from_tables(splits: Splits, tables: Sequence[LabelTable]) -> Labelling:
    labels: dict[File, str] = {}
    for table in tables:
        for image, label in table.labels.items():
            if labels.setdefault(image, label) != label:
                names = listed(each.file.name for each in tables if image in each.labels)
                raise InputError(f"{names} give {image.name} different labels; name one of those files as the data")
    labelled = {}
    for role, entries in splits.items():
        labelled[role] = [replace(entry, label=labels.get(entry.file, entry.label)) for entry in entries]
    left_out = [f"{table.missing:,} rows of {table.file.name} with no image" for table in tables if table.missing]
    return Labelling(labelled, listed((table.file.name for table in tables), 80), left_out=left_out)


def from_column(splits: Splits, tables: Sequence[LabelTable], name: str, where: str) -> Labelling:
    """The user has named the column, so the folders have no say."""
    usable = [table for table in tables if table.labels]
    if not usable:
        doubts = [table.doubt for table in tables if table.doubt]
        raise InputError(": ".join([f"no table in {where} has classes in a column called {name!r}", *doubts[:1]]))
    return from_tables(splits, usable)


def inferred(splits: Splits, tables: Sequence[LabelTable], where: str) -> Labelling:
    """A file's labels if there are any, else the folders' names if those are classes, else the images' names."""
    folders = by_top_folder(splits["train"])
    usable = [table for table in tables if table.labels]
    certain = [table for table in usable if not table.is_a_guess]
    doubts = [table.doubt for table in tables if table.doubt]
    doubt_of_folders = _why_no_classes(folders)
    if doubt_of_folders or len(folders) == 1:
        if usable:
            return from_tables(splits, certain or usable)
        if doubts or doubt_of_folders:
            return Labelling(splits, doubt=doubts[0] if doubts else doubt_of_folders)
        return _from_names(splits) if "" in folders else from_folders(splits, where)
    if not _are_numbers(folders):
        return _completed(from_folders(splits, where), usable, where)
    # Numbered folders are classes only if nothing else is.
    if any(entry.file in table.labels for table in certain for entry in splits["train"]):
        return from_tables(splits, certain)
    if doubts:
        return Labelling(splits, doubt=f"{doubts[0]}, or set `labels: folders` if the folders are the classes")
    return _completed(from_folders(splits, where), [replace(table, is_a_guess=False) for table in usable], where)


def _are_numbers(folders: Splits) -> bool:
    return all(name.isdecimal() for name in folders)


def _why_no_classes(folders: Splits) -> str:
    """Empty if nothing speaks against these folders being classes."""
    names = listed(folders, 60)
    if len(folders) == 1:
        return f"its one folder {names} is a shard" if _PADDED_NUMBER.fullmatch(names) else ""
    if all(map(_SHARD.fullmatch, folders)) or _are_numbered_shards(folders):
        return f"its folders {names} look like shards, not classes; {_INSIST}"
    kinds = [set(words(name)) for name in folders]
    if any(kind & _WORDS_OF_TARGETS for kind in kinds) and any(kind & _WORDS_OF_IMAGES for kind in kinds):
        return f"its folders {names} hold kinds of files and are no classes; name the folder of the images"
    inner = [set(by_top_folder(entries)) - {""} for entries in folders.values()]
    shared = inner[0].intersection(*inner)
    if len(shared) > 1:
        return f"each of its folders {names} holds {listed(sorted(shared), 60)}, so they may not be classes; {_INSIST}"
    return ""


def _are_numbered_shards(folders: Splits) -> bool:
    """As in 00000/img00000000.png: all but the last are equally full, and the images' names run on through them."""
    counts = [len(entries) for entries in folders.values()]
    stems = [entry.file.name.stem for entries in folders.values() for entry in entries]
    are_filled_in_turn = len(set(counts[:-1])) == 1 and counts[-1] <= counts[0] and stems == sorted(set(stems))
    return are_filled_in_turn and all(map(_PADDED_NUMBER.fullmatch, folders))


def _completed(by_folder: Labelling, tables: Sequence[LabelTable], where: str) -> Labelling:
    """Class folders, with tables for the splits that have none. Where both speak, they must group the images alike."""
    entries = [entry for members in by_folder.splits.values() for entry in members if entry.label]
    folder_of = {entry.label: entry.label for entry in entries}
    folder_of |= {str(int(name)): name for name in folder_of if name.isdecimal()}
    agreeing = []
    for table in tables:
        pairs = {(table.labels[entry.file], entry.label) for entry in entries if table.labels.get(entry.file)}
        if len(dict(pairs)) == len(set(dict(pairs).values())) == len(pairs):
            folder_of |= dict(pairs)
            agreeing.append(table)
        elif not table.is_a_guess:
            raise InputError(
                f"{table.file.name} and the folders of {where} give different classes; name that file as the data, "
                "or set `labels: folders` among the data's arguments"
            )
    translated = []
    for table in agreeing:
        if not table.is_a_guess or set(table.labels.values()) <= folder_of.keys():
            labels = {image: folder_of.get(label, label) for image, label in table.labels.items() if label}
            translated.append(replace(table, labels=labels))
    if not translated:
        return by_folder
    completed = from_tables(by_folder.splits, translated)
    return replace(completed, source=f"{by_folder.source} and {completed.source}", are_folder_names=True)


def _from_names(splits: Splits) -> Labelling:
    """As in cat.0.jpg and dog.0.jpg."""
    labelled = {}
    for role, entries in splits.items():
        matches = [_CLASS_IN_NAME.fullmatch(entry.file.name.stem) for entry in entries]
        labelled[role] = [
            replace(entry, label=found[1] if found else "") for entry, found in zip(entries, matches, strict=True)
        ]
    classes = {entry.label for entry in labelled["train"]}
    if "" in classes or len(classes) < 2:
        return Labelling(splits)
    return Labelling(labelled, "the files' names")
