"""diffprobe figure"""

import re
from pathlib import Path

from diffprobe.commands.parsing import Parser, command_parser
from diffprobe.errors import InputError, require_positive
from diffprobe.paper.catalog import FigureModule, find_figures, shipped_names
from diffprobe.paper.dry_run import dry_run
from diffprobe.paper.jobs import Run, Source, runs_of, sweeps_of
from diffprobe.paper.reproduce import draw, gather, run_shard
from diffprobe.paper.runner import Runner
from diffprobe.paper.scale import Scale
from diffprobe.paper.timing import timed
from diffprobe.runtime.devices import default_device, hardware_line

_LONGEST_TITLE = 100  # it names a file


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
    if config.plot_only:
        for figure in figures:
            _draw(figure, runner.out / figure.name)
        return
    hardware = hardware_line(default_device(), runner.runs_at_once(config.jobs), "auto")
    print(hardware, flush=True)
    if config.shard:
        run_shard(runner, sources, *_shard(config.shard), config.jobs)
        return
    jobs: list[Run | Source] = [*runs_of(sources), *sweeps_of(sources)]
    finished = [job.name for job in jobs if runner.is_finished(job)]
    title = "+".join(figure.name for figure in figures)[:_LONGEST_TITLE]
    with timed(runner.out / "times" / f"{title}.json", [job.name for job in jobs], finished, hardware):
        runner.train(runs_of(sources), config.jobs)
        for figure in figures:
            gather(figure, scale, runner, runner.out / figure.name)
            _draw(figure, runner.out / figure.name)


def _draw(figure: FigureModule, folder: Path) -> None:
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
