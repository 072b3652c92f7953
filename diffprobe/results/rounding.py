"""Recognises a row whose numbers a spreadsheet has rounded."""

import math
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from diffprobe.results.table import FINDINGS, Row, cell_text, parsed_cell, row_key

_FRACTIONS = ("sigma", "label_noise", "reference_sigma")


class RowFinder:
    """Finds, among some exact rows, those that a rounded row could stand for."""

    def __init__(self, exact_rows: Iterable[Row]) -> None:
        self._rows: dict[str, list[Row]] = {}
        for row in exact_rows:
            self._rows.setdefault(_key_without_numbers(row), []).append(row)

    def originals(self, rounded: Row, with_value: bool) -> list[Row]:
        """Those that agree in their identity, and perhaps in their value, as far as the row's digits go."""
        names = [name for name in rounded if name not in FINDINGS and _is_fraction(name, rounded[name])]
        if with_value:
            names.append("value")
        candidates = self._rows.get(_key_without_numbers(rounded), [])
        possible = [row for row in candidates if all(_rounds_to(row.get(name), rounded[name]) for name in names)]
        if len(possible) < 2:
            return possible
        return [row for row in possible if row_key(row) == row_key(rounded)] or possible


def _is_fraction(name: str, cell: object) -> bool:
    return name in _FRACTIONS or (
        name not in ("model", "dataset", "layer", "weights") and isinstance(parsed_cell(cell), float)
    )


def _key_without_numbers(row: Row) -> str:
    return row_key({name: cell for name, cell in row.items() if not _is_fraction(name, cell)})


def _rounds_to(exact: object, rounded: object) -> bool:
    if pd.isna(exact) or pd.isna(rounded) or cell_text(exact) == cell_text(rounded):
        return cell_text(exact) == cell_text(rounded)
    shown = float(str(rounded))
    last_digit = (
        10.0 ** min(0, int(Decimal(repr(shown)).normalize().as_tuple().exponent)) if math.isfinite(shown) else 0
    )
    return abs(float(str(exact)) - shown) <= 0.5001 * last_digit + 1e-14 * abs(shown)
