"""All the checkpoints of a run."""

import re
from pathlib import Path

from diffprobe.errors import InputError
from diffprobe.loading.pipelines import TRAINING_CHECKPOINT
from diffprobe.loading.repository import WEIGHT_SUFFIXES


def checkpoints_of(run: str | Path) -> list[Path]:
    """The files in its `checkpoints` folder, else its checkpoint-N folders, else its own files of weights."""
    folder = Path(run).expanduser()
    if not folder.is_dir():
        raise InputError(f"{run} is no folder, so it has no checkpoints to list")
    found = (
        _weight_files(folder / "checkpoints")
        or [path for path in folder.iterdir() if TRAINING_CHECKPOINT.fullmatch(path.name)]
        or _weight_files(folder)
    )
    if not found:
        raise InputError(f"there are no checkpoints in {folder}")
    return sorted(found, key=_by_numbers)


def _weight_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.suffix.lower() in WEIGHT_SUFFIXES]


def _by_numbers(path: Path) -> tuple[bool, list[int], str]:
    """`step=900` comes before `step=1000`, and `last` after both."""
    numbers = [int(number) for number in re.findall(r"\d+", path.stem)]
    return not numbers, numbers, path.name
