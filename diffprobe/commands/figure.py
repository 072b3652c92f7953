"""diffprobe figure"""

import re
from pathlib import Path

from diffprobe.commands.parsing import command_parser
from diffprobe.errors import InputError, require_choice, require_positive
from diffprobe.experiments.jobs import Scale
from diffprobe.experiments.plans import PAPER_FIGURES, PLANS
from diffprobe.experiments.reproduce import describe, draw, gather, run_shard
from diffprobe.experiments.runner import Runner, fits_of


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument("names", nargs="+", help=f"{', '.join(PLANS)}, or all for the paper's")
    parser.add_argument("--scale", default="cpu", help="smoke, cpu or paper")
    parser.add_argument("--out", help="by default runs/SCALE")
    parser.add_argument("--dry_run", action="store_true", help="list the runs and their cost")
    parser.add_argument("--plot_only", action="store_true", help="redraw from the stored tables")
    parser.add_argument("--shard", help="I/N, from 0: do every N-th run; a last call without it draws")
    parser.add_argument("--jobs", type=int | None, help="runs at a time; by default one a CPU core, or one on a GPU")
    parser.add_argument("--fit_args", type=list[str], default=[], help="such as '[--config=hardware/ddp]'")
    config = parser.parse_args(arguments)
    names = list(
        dict.fromkeys(part for asked in config.names for part in (PAPER_FIGURES if asked == "all" else [asked]))
    )
    for figure in names:
        require_choice("figure", figure, PLANS)
    require_positive(jobs=config.jobs)
    scale = Scale.named(config.scale)
    runner = Runner(Path(config.out or f"runs/{config.scale}").expanduser().absolute(), config.fit_args)
    plans = {figure: PLANS[figure](scale) for figure in names}
    measures = [measure for plan in plans.values() for measure in plan]
    if config.dry_run:
        print(describe(runner, measures))
        return
    if config.shard:
        parts = re.fullmatch(r"(\d+)/(\d+)", config.shard)
        if not parts or int(parts[1]) >= int(parts[2]):
            raise InputError(f"shard must be I/N with I from 0 to N - 1, not {config.shard!r}")
        run_shard(runner, measures, int(parts[1]), int(parts[2]), config.jobs)
        return
    if not config.plot_only:
        runner.train(fits_of(measures), config.jobs)
    for figure, plan in plans.items():
        if not config.plot_only:
            gather(runner, figure, plan, scale)
        for line in draw(figure, runner.out / figure).itertuples():
            print(f"  {line.verdict:<15} {line.claim} ({line.tested_on}): {line.evidence}")
        print(f"Drew {runner.out / figure / figure}.png")
