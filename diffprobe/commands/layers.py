"""diffprobe layers"""

import torch

from diffprobe.commands.parsing import add_model, command_parser, load_model


def main(name: str, arguments: list[str]) -> None:
    parser = command_parser(name)
    add_model(parser)
    denoiser = load_model(parser.parse_args(arguments))
    levels = denoiser.levels
    with torch.no_grad():
        shapes = denoiser.run(torch.zeros(1, *denoiser.noised_shape), levels.nearest(0.5), ["all"], False).shapes
    valid = (
        ", ".join(f"{sigma:.4g}" for sigma in levels.grid())
        if levels.only
        else f"{levels.low:.4g} to {levels.high:.5g}"
    )
    print(f"{denoiser.provenance.name}: input {' x '.join(map(str, denoiser.shape))}, sigma {valid}")
    for layer in denoiser.layers:
        size = " x ".join(map(str, shapes[layer]))
        print(f"  {layer:<{max(map(len, shapes))}}  {size}" + "  (bottleneck)" * (layer == denoiser.bottleneck))
