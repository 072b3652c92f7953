"""Recognises a row whose numbers a spreadsheet has rounded."""

import math
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from diffprobe.results.table import COLUMNS, Row, cell_text, is_finding, parsed_cell, row_key


class RowFinder:
    """Finds, among some exact rows, those that a rounded row could stand for."""

    def __init__(self, exact_rows: Iterable[Row]) -> None:
        self._rows: dict[str, list[Row]] = {}
        for row in exact_rows:
            self._rows.setdefault(_key_without_numbers(row), []).append(row)

    def originals(self, rounded: Row, with_value: bool) -> list[Row]:
        """Those that agree in their identity, and perhaps in their value, as far as the row's digits go.

        Without the value to vouch for it, a sigma of 1 stands for 0.6 only if the interval is rounded as coarsely.
        """
        numbers = _numbers(rounded)
        witnesses = [] if with_value else [rounded["ci_low"], rounded["ci_high"]]
        possible = []
        for row in self._rows.get(_key_without_numbers(rounded), []):
            is_same_cell = all(_rounds_to(exact, numbers[name], witnesses) for name, exact in _numbers(row).items())
            if is_same_cell and (not with_value or _rounds_to(row["value"], rounded["value"], [])):
                possible.append(row)
        if len(possible) < 2:
            return possible
        return [row for row in possible if row_key(row) == row_key(rounded)] or possible


def _numbers(row: Row) -> dict[str, float]:
    """The cells of its identity that can be rounded: fractional columns, and any number that a metric added."""
    cells = {
        name: cell for name, cell in row.items() if not is_finding(name) and COLUMNS.get(name) in (None, "float64")
    }
    parsed = {name: parsed_cell(cell) for name, cell in cells.items()}
    return {name: float(cell) for name, cell in parsed.items() if not isinstance(cell, str) and not pd.isna(cell)}


def _key_without_numbers(row: Row) -> str:
    return row_key(row | dict.fromkeys(_numbers(row), "a number"))


def _rounds_to(exact: float | None, shown: float, witnesses: list[float]) -> bool:
    """The `witnesses` were rounded like `shown`, whether to some decimals or to some significant digits."""
    if exact is None or not math.isfinite(shown):
        return cell_text(exact) == cell_text(shown)
    step = _last_digit(shown)
    for witness in witnesses:
        if witness and math.isfinite(witness):
            step = min(step, _last_digit(witness) * max(1, 10 * abs(shown / witness)))
    return abs(exact - shown) <= 0.5001 * step + 1e-14 * abs(shown)


def _last_digit(number: float) -> float:
    return 10.0 ** min(0, int(Decimal(str(number)).normalize().as_tuple().exponent))
