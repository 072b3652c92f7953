"""diffprobe show"""

from pathlib import Path

from diffprobe.commands.launching import announce, launch
from diffprobe.commands.parsing import Parser, command_parser, expanded
from diffprobe.commands.shared_options import add_data, add_devices, add_model, load_model
from diffprobe.datasets import open_data
from diffprobe.results.grids import grid_figure
from diffprobe.results.style import save
from diffprobe.sweeps.feature_maps import FEATURE_MAPS, FeatureMaps, PictureOptions
from diffprobe.user_code import allow_imports_from_working_folder


def main(name: str, arguments: list[str]) -> None:
    allow_imports_from_working_folder()
    config = _parser(name).parse_args(expanded(arguments))
    options = PictureOptions.taken_from(config)
    out = Path(config.out).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    model = load_model(config)
    data = open_data(config.data, model, config.data_root, config.resolution, config.data_args)
    ranks = launch(config)
    maps = FeatureMaps(model, data, options, ranks, config.resolution)
    announce(ranks, maps.extractor.precision)
    picture = maps.draw()
    if ranks.is_writer:
        save(grid_figure(picture), out / FEATURE_MAPS)
        print(f"Drew {out / FEATURE_MAPS}.png")


def _parser(name: str) -> Parser:
    parser = command_parser(name)
    add_model(parser)
    add_data(parser)
    parser.add_argument("--out", required=True, help=f"the folder for {FEATURE_MAPS}.png and {FEATURE_MAPS}.pdf")
    parser.add_class_arguments(PictureOptions, instantiate=False)
    add_devices(parser)
    return parser
