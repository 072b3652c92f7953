"""diffprobe sweep"""

from pathlib import Path

from diffprobe.commands.launching import announce, launch
from diffprobe.commands.parsing import Parser, command_parser, expanded
from diffprobe.commands.shared_options import add_data, add_devices, add_model, load_options
from diffprobe.results.text import as_text
from diffprobe.sweeps.folder import default_folder, run_in_folder
from diffprobe.sweeps.lineup import Lineup
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.planner import Planner
from diffprobe.user_code import allow_imports_from_working_folder


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    parser = _parser(name)
    config = parser.instantiate(parser.parse_args(expanded(arguments)))
    options = SweepOptions.taken_from(config)
    lineup = Lineup(config.model, load_options(config), config.name, config.step, config.all_checkpoints)
    ranks = launch(config)
    planner = Planner(config.data, options, ranks, config.data_root, config.resolution, config.data_args, config.cache)
    out = Path(config.out).expanduser() if config.out else None
    first, sweeps = planner.plan_all(lineup, out)
    announce(ranks, first.precision)
    if ranks.is_writer:
        print(first.samples.data.description(), flush=True)
    out = out or default_folder(first, lineup.names if len(lineup) > 1 else ())
    table = run_in_folder(sweeps, out, ranks)
    if ranks.is_writer:
        if len(table):
            print(as_text(table))
        print(f"Results are in {out}")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    add_model(parser, several=True)
    parser.add_argument("--all_checkpoints", type=bool, default=False, help="of each run, not its last alone")
    parser.add_argument("--name", help="the `model` column; by default the model's own")
    parser.add_argument("--step", type=int | None, help="the `step` column; by default the checkpoint's")
    add_data(parser)
    parser.add_argument("--out", help="the folder for the results; by default one under runs/sweeps")
    parser.add_argument("--cache", type=bool, default=True, help="keep features on disk, and use them")
    parser.add_class_arguments(SweepOptions, instantiate=False)
    add_devices(parser)
    return parser
