"""A comparison as a table for a paper, a page or a spreadsheet."""

import math
import re
from collections.abc import Callable, Sequence

import pandas as pd

from diffprobe.results.comparison import Comparison
from diffprobe.results.csv_files import as_csv

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
_MARKDOWN_SIGNS = re.compile(r"[\\`*|<>$~&]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The cells as text, without the columns that say nothing."""
    lines = []
    for _, rows in table.groupby(["metric", "protocol"], sort=False):
        digits = _decimals(rows["mean"].abs().max())
        lines += [_in_words(row, digits) for _, row in rows.iterrows()]
    cells = pd.DataFrame(lines)
    return cells.loc[:, (cells != "").any()]


def _decimals(largest: float) -> int:
    """Three for a share, and otherwise enough for about as many digits."""
    return max(0, 2 - math.floor(math.log10(largest))) if 0 < largest < math.inf else 3


def _in_words(row: pd.Series, digits: int) -> dict[str, str]:
    def number(name: str, sign: str = "") -> str:
        return f"{row[name]:{sign}.{digits}f}"

    cells = {
        "Metric": row["metric"],
        "Protocol": row["protocol"],
        "Variant": row["variant"],
        "Seeds": str(row["seeds"]),
    }
    cells["Mean ± std"] = number("mean") if row["seeds"] == 1 else f"{number('mean')} ± {number('std')}"
    cells |= {"Difference [95% interval]": "", "p": ""}
    if pd.notna(row["p"]):
        interval = f"[{number('difference_low', '+')}, {number('difference_high', '+')}]"
        cells["Difference [95% interval]"] = f"{number('difference', '+')} {interval}"
        cells["p"] = "< 0.001" if row["p"] < 0.001 else f"{row['p']:.2g}"
    cells["Verdict"] = row["verdict"]
    cells["Sigma"] = "" if pd.isna(row["sigma"]) else f"{row['sigma']:.3g}"
    cells["Layer"] = "" if pd.isna(row["layer"]) else row["layer"]
    return cells


def _rows(table: pd.DataFrame, escaped: Callable[[str], str]) -> list[list[str]]:
    """The heading, then each line."""
    cells = readable(table)
    return [[escaped(" ".join(cell.split())) for cell in row] for row in [cells.columns, *cells.to_numpy()]]


def _for_markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(lambda sign: f"\\{sign[0]}", text)


def as_markdown(comparison: Comparison) -> str:
    """Its columns are padded, so that it also reads well in a terminal."""
    heading, *rows = _rows(comparison.table, _for_markdown)
    widths = [max(3, *map(len, column)) for column in zip(heading, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))} |"

    lines = [line(heading), line(["-" * width for width in widths]), *map(line, rows)]
    if comparison.notes:
        lines += ["", *(f"- {_for_markdown(note)}" for note in comparison.notes)]
    return "\n".join(lines) + "\n"


def as_latex(comparison: Comparison) -> str:
    """For the booktabs package. The notes are comments."""
    rows = _rows(comparison.table, lambda text: "".join(_LATEX.get(sign, sign) for sign in text))
    heading, *lines = [" & ".join(row) + r" \\" for row in rows]
    table = [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\toprule", heading, r"\midrule", *lines, r"\bottomrule"]
    return "\n".join([*(f"% {' '.join(note.split())}" for note in comparison.notes), *table, r"\end{tabular}", ""])


def _as_csv(comparison: Comparison) -> str:
    return as_csv(comparison.table)


# By name: the file's suffix, and what writes it.
FORMATS = {"markdown": ("md", as_markdown), "latex": ("tex", as_latex), "csv": ("csv", _as_csv)}
