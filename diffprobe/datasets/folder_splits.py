"""Which images of a folder belong to which split, by the names of the folders that they lie in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from diffprobe.datasets.listing import File
from diffprobe.datasets.roles import UNUSED, is_only_a_role, role_of
from diffprobe.errors import InputError, listed

_NAMES_THAT_SAY_NOTHING = ("images", "imgs", "img", "data", "unknown")


@dataclass(frozen=True)
class Entry:
    """An image, the `folders` around it that are not yet explained, and its `label`, which is empty if unknown."""

    file: File
    folders: tuple[str, ...]
    label: str = ""

    def one_level_down(self) -> "Entry":
        return replace(self, folders=self.folders[1:])


def by_top_folder(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Images that lie in no folder are under the empty name."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.folders[0] if entry.folders else "", []).append(entry.one_level_down())
    return groups


def by_split(images: Sequence[File], where: str, left_out: list[str]) -> dict[str, list[Entry]]:
    """The images of `train`, and perhaps of `validation` and `test`, each with its folders below the split's own."""
    entries = _unwrapped([Entry(file, file.name.parts[:-1]) for file in images], is_a_split=False)
    folders = by_top_folder(entries)
    if not _are_splits(folders):
        return {"train": entries}
    names: dict[str | None, list[str]] = {}
    for name in folders:
        names.setdefault(role_of(name), []).append(name)
    if None in names:
        stray = folders[names[None][0]][0].file.name
        raise InputError(
            f"{stray} in {where} lies beside the split folders, in no split; move its folder into one, or elsewhere"
        )
    if UNUSED in names:
        left_out.append(f"the folders {listed(names.pop(UNUSED), 80)}")
    for role, same in names.items():
        if len(same) > 1:
            raise InputError(
                f"{where} has several folders for the {role} split: {listed(same)}; keep one, or join them"
            )
    if "train" not in names:
        raise InputError(f"{where} has the splits {listed(folders)} and no training split; add one, or name one folder")
    train = _unwrapped(folders[names["train"][0]], is_a_split=True)
    splits = {"train": train}
    for role in ("test", "validation"):
        if role in names:
            splits[role] = _unwrapped(folders[names[role][0]], is_a_split=True, classes=by_top_folder(train))
    return splits


def _are_splits(folders: dict[str, list[Entry]]) -> bool:
    """`train` is a vehicle, and `test_tube` a class, if they hold only images and lie among ordinary names."""
    named = [name for name in folders if role_of(name) not in (None, UNUSED)]
    others = [name for name in folders if role_of(name) is None]
    if not named:
        return False
    if not others:
        return len(named) > 1 or role_of(named[0]) == "train"
    if {role_of(name) for name in named if is_only_a_role(name)} > {"train"}:
        return True
    holds_classes = any(len(by_top_folder(folders[name])) > 1 for name in named)
    return holds_classes or (len(named) > 1 and len(named) > len(others))


def _unwrapped(entries: list[Entry], is_a_split: bool, classes: Collection[str] = ()) -> list[Entry]:
    """Without the folders that hold everything, as in seg_train/seg_train/CLASS and test/images."""
    while True:
        (name, inner), *others = by_top_folder(entries).items()
        if others or not name or name in classes or (role_of(name) == "train" and not is_a_split):
            return entries
        says_nothing = is_a_split and (name.lower() in _NAMES_THAT_SAY_NOTHING or role_of(name) is not None)
        if not says_nothing and not all(entry.folders for entry in inner):
            return entries
        entries = inner
