"""diffprobe sweep"""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from diffprobe.api import prepare, run_sweep
from diffprobe.commands.parsing import add_devices, add_model, command_parser, expanded, launch, load_model
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.summary import as_text
from diffprobe.files import digest


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    add_model(parser)
    parser.add_argument("--data", help="cifar10, cifar100, flowers102, digits, molrg, a folder or an .npz")
    parser.add_argument("--out", help="the folder for the results; by default one under runs/sweeps")
    parser.add_argument("--data_root", help="where named sets are; by default $DIFFPROBE_DATA")
    parser.add_argument("--resolution", type=int | list[int] | None, help="scale the images to this size")
    parser.add_argument("--data_args", type=dict[str, Any] | None, help="such as '{labels: coarse}'")
    parser.add_argument("--cache", type=bool, default=True, help="keep features on disk, and use them")
    parser.add_class_arguments(SweepOptions)
    add_devices(parser)
    config = parser.parse_args(expanded(arguments))
    options = SweepOptions(**{field.name: config[field.name] for field in fields(SweepOptions)})
    denoiser, ranks = load_model(config), launch(config)
    setting = prepare(
        denoiser, config.data, options, ranks, config.data_root, config.resolution, config.data_args, config.cache
    )
    label = re.sub(r"[^\w.-]+", "-", f"{denoiser.provenance.name}-{setting.data.name}")
    out = (
        Path(config.out).expanduser() if config.out else Path("runs/sweeps", f"{label}-{digest(setting.protocol)[:8]}")
    )
    table = run_sweep(setting, out)
    if ranks.rank == 0:
        print(f"{as_text(table)}\n" * bool(len(table)) + f"Results are in {out}")
