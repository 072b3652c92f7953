"""Recognises a row whose numbers a spreadsheet has rounded."""

import math
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from diffprobe.results.table import COLUMNS, FINDINGS, Row, cell_text, parsed_cell, row_key


class RowFinder:
    """Finds, among some exact rows, those that a rounded row could stand for."""

    def __init__(self, exact_rows: Iterable[Row]) -> None:
        self._rows: dict[str, list[Row]] = {}
        for row in exact_rows:
            self._rows.setdefault(_key_without_numbers(row), []).append(row)

    def originals(self, rounded: Row, with_value: bool) -> list[Row]:
        """Those that agree in their identity, and perhaps in their value, as far as the row's digits go."""
        numbers = _numbers(rounded)
        possible = []
        for row in self._rows.get(_key_without_numbers(rounded), []):
            is_same_cell = all(_rounds_to(exact, numbers[name]) for name, exact in _numbers(row).items())
            if is_same_cell and (not with_value or _rounds_to(row["value"], rounded["value"])):
                possible.append(row)
        if len(possible) < 2:
            return possible
        return [row for row in possible if row_key(row) == row_key(rounded)] or possible


def _numbers(row: Row) -> dict[str, float]:
    """The cells of its identity that can be rounded: fractional columns, and any number that a metric added."""
    cells = {
        name: cell for name, cell in row.items() if name not in FINDINGS and COLUMNS.get(name) in (None, "float64")
    }
    parsed = {name: parsed_cell(cell) for name, cell in cells.items()}
    return {name: float(cell) for name, cell in parsed.items() if not isinstance(cell, str) and not pd.isna(cell)}


def _key_without_numbers(row: Row) -> str:
    return row_key(row | dict.fromkeys(_numbers(row), "a number"))


def _rounds_to(exact: float | None, shown: float) -> bool:
    if exact is None or not math.isfinite(shown):
        return cell_text(exact) == cell_text(shown)
    last_digit = 10.0 ** min(0, int(Decimal(str(shown)).normalize().as_tuple().exponent))
    return abs(exact - shown) <= 0.5001 * last_digit + 1e-14 * abs(shown)
