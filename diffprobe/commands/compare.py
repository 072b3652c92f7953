"""diffprobe compare"""

import sys
from pathlib import Path

from diffprobe.commands.parsing import Parser, command_parser
from diffprobe.errors import InputError, require_choice
from diffprobe.files import write_text
from diffprobe.results.comparison import compare_runs
from diffprobe.results.comparison_text import FORMATS
from diffprobe.results.runs import find_runs


def main(name: str, arguments: list[str]) -> None:
    config = _parser(name).parse_args(arguments)
    require_choice("format", config.format, FORMATS)
    comparison = compare_runs(find_runs(config.folders), config.reference)
    if not len(comparison.table):
        causes = " ".join(comparison.notes) or "None of these metrics chooses a cell; draw them with diffprobe report."
        raise InputError(f"there is no value to compare. {causes}")
    suffix, as_text = FORMATS[config.format]
    text = as_text(comparison)
    print(text, end="")
    if config.format == "csv":  # it has no place for the notes
        for note in comparison.notes:
            print(note, file=sys.stderr)
    if config.out:
        from diffprobe.results.plots import overlay
        from diffprobe.results.style import save

        out = Path(config.out).expanduser()
        write_text(out / f"comparison.{suffix}", text)
        if (figure := overlay(comparison.curves)) is not None:
            save(figure, out / "comparison")
        print(f"The comparison is in {out}", file=sys.stderr)


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    parser.add_argument("folders", nargs="+", help="runs or sweeps, or folders that hold them")
    parser.add_argument("--reference", help="a variant's name, or the folder of one of its runs; by default the first")
    parser.add_argument("--format", default="markdown", help=", ".join(FORMATS))
    parser.add_argument("--out", help="a folder for the table and for one plot of all variants")
    return parser
