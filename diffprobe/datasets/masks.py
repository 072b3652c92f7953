"""From the values that masks hold to classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from diffprobe.errors import InputError, listed

IGNORED = 255
# A colour is one value too: this, plus its red, green and blue as three bytes.
FIRST_COLOUR = 2**24

Ignore = int | Sequence[int] | None


@dataclass(frozen=True)
class MaskClasses:
    """The sorted `values` that stand for classes, and their `names`."""

    values: np.ndarray
    names: list[str]

    @classmethod
    def among(cls, found: np.ndarray, ignore: Ignore, names: Sequence[str], where: str) -> "MaskClasses":
        """From all values `found` in the masks. Negative ones are always ignored. `names` may be empty."""
        values = np.setdiff1d(found[found >= 0], ignored_values(ignore))
        if not len(values):
            raise InputError(f"every pixel of the masks in {where} is ignored; set `ignore` to another value")
        if len(values) > IGNORED:
            raise InputError(
                f"the masks in {where} have {len(values):,} different values, and there can be {IGNORED} classes; "
                "were they scaled with smoothing, or saved with loss?"
            )
        return cls(values, _names_of(values.tolist(), names, where))

    def numbered(self, mask: np.ndarray) -> np.ndarray:
        """uint8: each pixel's position among the classes, or IGNORED."""
        positions = np.searchsorted(self.values, mask).clip(max=len(self.values) - 1)
        return np.where(self.values[positions] == mask, positions, IGNORED).astype(np.uint8)


def ignored_values(ignore: Ignore) -> list[int]:
    if ignore is None:
        return []
    values = list(ignore) if isinstance(ignore, list | tuple) else [ignore]
    if not all(isinstance(value, Integral) for value in values):
        raise InputError(f"ignore must be a whole number, a list of them or null, not {ignore!r}")
    return sorted(map(int, values))  # type: ignore[arg-type]


def _names_of(values: list[int], names: Sequence[str], where: str) -> list[str]:
    if not len(names):
        return [_as_text(value) for value in values]
    first = 1 if values[0] > 0 and values[-1] == len(names) else 0  # ADE20K, for one, counts from 1
    unnamed = [_as_text(value) for value in values if value - first >= len(names)]
    if unnamed:
        raise InputError(
            f"{where} names {len(names)} classes, but its masks also hold {listed(unnamed, 60)}; name those too, "
            "or list them under `ignore`"
        )
    found = [names[value - first] or str(value) for value in values]
    repeated = sorted({name for name in found if found.count(name) > 1})
    if repeated:
        raise InputError(f"{where} has several classes of one name: {listed(repeated, 60)}")
    return found


def _as_text(value: int) -> str:
    return str(value) if value < FIRST_COLOUR else f"#{value - FIRST_COLOUR:06x}"
