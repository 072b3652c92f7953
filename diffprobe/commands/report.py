"""diffprobe report"""

from pathlib import Path

from diffprobe.commands.parsing import command_parser
from diffprobe.files import write_text
from diffprobe.results.report import report


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument("folders", nargs="+", help="runs, sweeps or figures, or folders that hold them")
    parser.add_argument("--out", help="the page; by default report.html in the first folder")
    config = parser.parse_args(arguments)
    folders = [Path(folder).expanduser() for folder in config.folders]
    out = Path(config.out).expanduser() if config.out else folders[0] / "report.html"
    if out.is_dir():
        out = out / "report.html"
    write_text(out, report(folders))
    print(f"Wrote {out}")
