"""Runs that differ only in their seed are one variant, named by the settings in which it differs from the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffprobe.errors import InputError, listed
from diffprobe.results.runs import MeasuredRun


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    runs: list[MeasuredRun]


def group_variants(runs: Sequence[MeasuredRun]) -> list[Variant]:
    """In the order of their first runs."""
    settings = [run.settings for run in runs]
    if _names_tell_them_apart(runs):
        settings = [run.settings | {"name": run.name} for run in runs]
    keys = _differing_keys(settings)
    short = {key: _shortest_ending(key, keys) for key in keys}
    by_name: dict[str, list[MeasuredRun]] = {}
    for run, own in zip(runs, settings, strict=True):
        words = [_in_words(short[key], own[key]) for key in keys if key in own]
        by_name.setdefault(", ".join(words) or run.settings["model"], []).append(run)
    return [Variant(name, members) for name, members in by_name.items()]


def count_runs(runs: Sequence[MeasuredRun]) -> int:
    """One run that has results in several folders counts once."""
    return sum(len({run.seeds for run in variant.runs}) for variant in group_variants(runs))


def _names_tell_them_apart(runs: Sequence[MeasuredRun]) -> bool:
    """A name often holds the seed, so it counts only where two runs differ in nothing else, as with own code."""
    first_of_kind: dict[str, MeasuredRun] = {}
    for run in runs:
        first = first_of_kind.setdefault(repr((run.settings, run.seeds)), run)
        if first.name != run.name and not _are_same_place(first.trained_in, run.trained_in):
            return True
    return False


def _are_same_place(a: Path | None, b: Path | None) -> bool:
    return a is not None and b is not None and a.resolve() == b.resolve()


def _differing_keys(settings: Sequence[dict[str, Any]]) -> list[str]:
    """A key that some lack, as of another class or an earlier release, counts only if the others disagree on it."""
    values: dict[str, set[str]] = {}
    for own in settings:
        for key, value in own.items():
            values.setdefault(key, set()).add(repr(value))
    return [key for key, found in values.items() if len(found) > 1]


def _shortest_ending(key: str, keys: Sequence[str]) -> str:
    parts = key.split(".")
    for length in range(1, len(parts)):
        if sum(other.split(".")[-length:] == parts[-length:] for other in keys) == 1:
            return ".".join(parts[-length:])
    return key


def _in_words(key: str, value: Any) -> str:
    if key in ("model", "name"):
        return str(value)
    return f"{key}={'none' if value is None else value}"


def find_reference(variants: Sequence[Variant], asked: str | Path | None) -> Variant:
    """By its name, or by a folder that holds its runs and no others. By default the first."""
    if asked is None:
        return variants[0]
    found = [variant for variant in variants if variant.name == str(asked)]
    if not found:
        found = [variant for variant in variants if any(_lies_in(run, Path(asked)) for run in variant.runs)]
    if len(found) != 1:
        names = listed(repr(variant.name) for variant in variants)
        raise InputError(
            f"the reference {str(asked)!r} is not one variant; give the folder of a run, or one of {names}"
        )
    return found[0]


def _lies_in(run: MeasuredRun, folder: Path) -> bool:
    places = [place for place in (run.folder, run.trained_in) if place is not None]
    return any(place.resolve().is_relative_to(folder.expanduser().resolve()) for place in places)
