"""diffprobe sweep"""

from pathlib import Path
from typing import Any

from diffprobe.api import plan_sweep
from diffprobe.commands.parsing import Parser, command_parser, expanded
from diffprobe.commands.shared_options import add_devices, add_model, launch, load_model
from diffprobe.results.text import as_text
from diffprobe.sweeps.folder import default_folder, run_in_folder
from diffprobe.sweeps.options import SweepOptions
from diffprobe.user_code import allow_imports_from_working_folder


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    parser = _parser(name)
    config = parser.instantiate(parser.parse_args(expanded(arguments)))
    options = SweepOptions.taken_from(config)
    model = load_model(config)
    ranks = launch(config)
    sweep = plan_sweep(
        model, config.data, options, ranks, config.data_root, config.resolution, config.data_args, config.cache
    )
    if ranks.is_writer:
        print(sweep.samples.data.description(), flush=True)
    out = Path(config.out).expanduser() if config.out else default_folder(sweep)
    table = run_in_folder(sweep, out)
    if ranks.is_writer:
        if len(table):
            print(as_text(table))
        print(f"Results are in {out}")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    add_model(parser)
    parser.add_argument("--data", help="cifar10, cifar100, flowers102, digits, molrg, a folder, .zip, .csv or .npz")
    parser.add_argument("--out", help="the folder for the results; by default one under runs/sweeps")
    parser.add_argument("--data_root", help="where named sets are; by default $DIFFPROBE_DATA")
    parser.add_argument("--resolution", type=int | list[int] | None, help="scale the images to this size")
    parser.add_argument("--data_args", type=dict[str, Any] | None, help="such as '{labels: coarse}'")
    parser.add_argument("--cache", type=bool, default=True, help="keep features on disk, and use them")
    parser.add_class_arguments(SweepOptions, instantiate=False)
    add_devices(parser)
    return parser
