"""diffprobe search"""

from pathlib import Path

from diffprobe.commands.launching import announce, launch
from diffprobe.commands.parsing import Parser, command_parser, expanded
from diffprobe.commands.shared_options import add_data, add_devices, add_model, load_options
from diffprobe.results.text import as_text
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.planner import Planner
from diffprobe.sweeps.race import Round
from diffprobe.sweeps.search import Search
from diffprobe.user_code import allow_imports_from_working_folder


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    parser = _parser(name)
    config = parser.instantiate(parser.parse_args(expanded(arguments)))
    options = SweepOptions.taken_from(config)
    ranks = launch(config)
    planner = Planner(config.data, options, ranks, config.data_root, config.resolution, config.data_args, config.cache)
    out = Path(config.out).expanduser()
    search = Search(config.model, load_options(config), planner, out)
    announce(ranks, search.sweep.precision)
    if not ranks.is_writer:
        search.run()
        return
    print(search.sweep.samples.data.description(), flush=True)
    search.run(_print_round)
    print(as_text(search.table))
    print(f"The probe is in {out}; use it with diffprobe apply")


def _print_round(finished: Round) -> None:
    levels = len({cell.sigma for cell in finished.kept})
    left = "the winner" if len(finished.kept) == 1 else f"{len(finished.kept)} at {levels} of the levels"
    print(f"{len(finished.scores):,} cells ran on {finished.labels:,} training samples, leaving {left}", flush=True)


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    add_model(parser)
    add_data(parser)
    parser.add_argument("--out", required=True, help="the folder for the probe and its results")
    parser.add_argument("--cache", type=bool, default=True, help="keep features on disk, and use them")
    parser.add_class_arguments(SweepOptions, instantiate=False)
    parser.set_defaults(layers=["all"])
    add_devices(parser)
    return parser
