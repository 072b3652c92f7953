"""diffprobe sample"""

import math
from pathlib import Path

import numpy as np
from torch import Tensor

from diffprobe.commands.launching import announce, launch
from diffprobe.commands.parsing import Parser, command_parser
from diffprobe.commands.shared_options import add_devices, add_model, load_model
from diffprobe.errors import InputError, require_positive
from diffprobe.files import atomic
from diffprobe.progress import progress_bar
from diffprobe.results.pictures import as_bytes, mosaic, save_picture
from diffprobe.runtime.conditions import conditions_for
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.generation import generate

_MOST_COLUMNS = 16


def main(name: str, arguments: list[str]) -> None:
    config = _parser(name).parse_args(arguments)
    require_positive(samples=config.samples, batch_size=config.batch_size)
    out = Path(config.out).expanduser()
    if (out / "samples.npz").exists():
        raise InputError(f"{out} already holds samples.npz; choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    model = load_model(config)
    conditions = conditions_for(model, config.condition)
    ranks = launch(config)
    extractor = Extractor(model, ranks, config.seed, config.precision, config.batch_size, conditions)
    announce(ranks, extractor.precision)
    with progress_bar(config.samples, "sample", "sample", shown=ranks.is_writer) as bar:
        extractor.advance = bar.update
        samples = generate(extractor, config.samples, config.sampler, config.steps)
    if ranks.is_writer:
        _write(samples, out)
        print(f"Wrote {len(samples)} samples to {out}")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    add_model(parser)
    parser.add_argument("--out", required=True, help="the folder for samples.npz and samples.png")
    parser.add_argument("--samples", type=int, default=64, help="how many")
    parser.add_argument("--sampler", default="heun", help="heun or ancestral")
    parser.add_argument("--steps", type=int | None, help="by default 18 for heun, and every timestep for ancestral")
    parser.add_argument("--condition", type=int | str | None, help="one class, or `labels` for the classes in turn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", type=str | int, default="auto", help="auto, 32 or bf16")
    parser.add_argument("--batch_size", type=int | None)
    add_devices(parser)
    return parser


def _write(samples: Tensor, out: Path) -> None:
    are_images = samples.ndim == 4
    with atomic(out / "samples.npz") as file:
        np.savez(file, samples=as_bytes(samples) if are_images else samples.numpy())
    if are_images:
        columns = min(_MOST_COLUMNS, math.ceil(math.sqrt(len(samples))))
        save_picture(mosaic(samples[: _MOST_COLUMNS**2], columns), out / "samples.png")
