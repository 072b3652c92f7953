"""A small table, in any of the forms that data sets ship, as rows of text."""

import csv
import io
import json

from diffprobe.datasets.listing import File
from diffprobe.errors import InputError, reading

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")

Rows = list[list[str]]


def read_rows(file: File) -> Rows:
    """Rows of equal length, with whatever stands above them."""
    with reading(file.path):
        text = file.read().decode("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise InputError(f"{file.path} is not UTF-8 text; save it as that")
        suffix = file.name.suffix.lower()
        if suffix == ".json":
            rows = _json_rows(json.loads(text))
        elif suffix == ".jsonl":
            rows = _json_rows([json.loads(line) for line in text.splitlines() if line.strip()])
        else:
            rows = _delimited_rows(text, may_use_spaces=suffix == ".txt")
    rows = [[cell.strip() for cell in row] for row in rows if any(row)]
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _delimited_rows(text: str, may_use_spaces: bool) -> Rows:
    lines = text.strip().splitlines() or [""]
    typical_line = max(lines[len(lines) // 2 :][:3], key=len)
    delimiter = max("\t;,", key=typical_line.count)
    if may_use_spaces and delimiter not in typical_line:
        return [line.rsplit(maxsplit=1) for line in lines]
    return list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))


def _json_rows(content: object) -> Rows:
    """From {"labels": [[name, label], ...]} as EDM and StyleGAN write it, from {name: label}, or from records."""
    if isinstance(content, dict):
        content = content.get("labels", content)
    if isinstance(content, dict):
        content = [[name, label] for name, label in content.items()]
    if not isinstance(content, list) or not content:
        return []
    if all(isinstance(record, dict) for record in content):
        header = list(content[0])
        content = [header, *([record.get(name) for name in header] for record in content)]
    return [["" if cell is None else str(cell) for cell in row] for row in content if isinstance(row, list)]
