"""diffprobe figure"""

import re
from pathlib import Path

from diffprobe.commands.parsing import Parser, command_parser
from diffprobe.errors import InputError, require_positive
from diffprobe.paper.catalog import find_figures, shipped_names
from diffprobe.paper.cost import dry_run
from diffprobe.paper.jobs import runs_of
from diffprobe.paper.reproduce import draw, gather, run_shard
from diffprobe.paper.runner import Runner
from diffprobe.paper.scale import Scale
from diffprobe.runtime.devices import default_device, hardware_line


def main(name: str, arguments: list[str]) -> None:
    config = _parser(name).parse_args(arguments)
    require_positive(jobs=config.jobs)
    figures = find_figures(config.names)
    scale = Scale.named(config.scale)
    runner = Runner(Path(config.out or f"runs/{config.scale}").expanduser().absolute(), config.fit_args)
    sources = [source for figure in figures for source in figure.sources(scale)]
    if config.dry_run:
        print(dry_run(runner, sources))
        return
    if not config.plot_only:
        print(hardware_line(default_device(), runner.runs_at_once(config.jobs), "auto"), flush=True)
    if config.shard:
        run_shard(runner, sources, *_shard(config.shard), config.jobs)
        return
    if not config.plot_only:
        runner.train(runs_of(sources), config.jobs)
    for figure in figures:
        folder = runner.out / figure.name
        if not config.plot_only:
            gather(figure, scale, runner, folder)
        for line in draw(figure, folder).itertuples():
            print(f"  {line.verdict:<24} {line.claim} ({line.tested_on}): {line.evidence}")
        print(f"Drew {folder / figure.name}.png")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    known = ", ".join(shipped_names())
    parser.add_argument("names", nargs="+", help=f"{known}, all for the paper's, or a .py file of your own")
    parser.add_argument("--scale", default="cpu", help="smoke, quick, cpu or paper")
    parser.add_argument("--out", help="by default runs/SCALE")
    parser.add_argument("--dry_run", action="store_true", help="list the runs and their cost")
    parser.add_argument("--plot_only", action="store_true", help="redraw from the stored tables")
    parser.add_argument("--shard", help="I/N, from 0: do every N-th run; a last call without it draws")
    parser.add_argument("--jobs", type=int | None, help="runs at a time; by default one a CPU core, or one on a GPU")
    parser.add_argument("--fit_args", type=list[str], default=[], help="such as '[--config=hardware/ddp]'")
    return parser


def _shard(text: str) -> tuple[int, int]:
    """This shard's index, and how many there are."""
    found = re.fullmatch(r"(?P<index>\d+)/(?P<count>\d+)", text)
    if not found or int(found["index"]) >= int(found["count"]):
        raise InputError(f"shard must be I/N with I from 0 to N - 1, not {text!r}")
    return int(found["index"]), int(found["count"])
