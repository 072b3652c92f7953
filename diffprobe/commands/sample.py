"""diffprobe sample"""

import math
from pathlib import Path

import numpy as np

from diffprobe.commands.parsing import add_devices, add_model, command_parser, launch, load_model
from diffprobe.errors import InputError, require_positive
from diffprobe.evaluation.extraction import Extractor
from diffprobe.evaluation.generation import generate
from diffprobe.figures.pictures import as_bytes, mosaic, save_picture
from diffprobe.files import atomic
from diffprobe.progress import progress_bar


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    add_model(parser)
    parser.add_argument("--out", required=True, help="the folder for samples.npz and samples.png")
    parser.add_argument("--samples", type=int, default=64, help="how many")
    parser.add_argument("--sampler", default="heun", help="heun or ancestral")
    parser.add_argument("--steps", type=int | None, help="by default 18 for heun, and every timestep for ancestral")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", type=str | int, default="auto", help="auto, 32 or bf16")
    parser.add_argument("--batch_size", type=int | None)
    add_devices(parser)
    config = parser.parse_args(arguments)
    require_positive(samples=config.samples, batch_size=config.batch_size)
    out = Path(config.out).expanduser()
    if (out / "samples.npz").exists():
        raise InputError(f"{out} already holds samples.npz; choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    denoiser, ranks = load_model(config), launch(config)
    extractor = Extractor(denoiser, ranks, config.seed, config.precision, config.batch_size)
    with progress_bar(config.samples, "sample", "sample", shown=ranks.rank == 0) as bar:
        extractor.advance = bar.update
        samples = generate(extractor, config.samples, config.sampler, config.steps)
    if ranks.rank == 0:
        with atomic(out / "samples.npz") as file:
            np.savez(file, samples=as_bytes(samples) if samples.ndim == 4 else samples.numpy())
        if samples.ndim == 4:
            save_picture(mosaic(samples[:256], min(16, math.ceil(len(samples) ** 0.5))), out / "samples.png")
        print(f"Wrote {len(samples)} samples to {out}")
