"""The options of the model, the data and the devices, which several commands have."""

from typing import Any

from diffprobe.commands.parsing import Parser
from diffprobe.denoisers.preconditioning import PRECONDITIONINGS
from diffprobe.encoders import Encoder
from diffprobe.loading import load_with
from diffprobe.loading.options import LoadOptions
from diffprobe.user_code import import_named


def add_model(parser: Parser, several: bool = False) -> None:
    kinds = "a run folder, a checkpoint or state dict, a diffusers or transformers folder or hub id, or timm/NAME"
    parser.add_argument("model", nargs="+" if several else None, help=f"one or more of: {kinds}" if several else kinds)
    parser.add_argument("--preconditioning", help=f"if the files do not say: {', '.join(PRECONDITIONINGS)}")
    parser.add_argument("--network", help="module.Class, for a checkpoint of a network that is not built in")
    parser.add_argument("--vae", help="the hub id or folder of the auto-encoder, if the files do not name it")
    parser.add_argument("--time_scale", type=float | None, help="with flow, sit or repa: the time runs from 0 to this")
    parser.add_argument("--prompt", help="for a text-conditioned model: the text for all samples")


def load_options(config: Any) -> LoadOptions:
    network = import_named(config.network) if config.network else None
    return LoadOptions(config.preconditioning, network, config.vae, config.time_scale, config.prompt)


def load_model(config: Any) -> Encoder:
    return load_with(config.model, load_options(config))


def add_data(parser: Parser) -> None:
    parser.add_argument("--data", help="cifar10, cifar100, flowers102, digits, molrg, a folder, .zip, .csv or .npz")
    parser.add_argument("--data_root", help="where named sets are; by default $DIFFPROBE_DATA")
    parser.add_argument(
        "--resolution", type=int | list[int] | None, help="the size of the images, and of the network's input"
    )
    parser.add_argument("--data_args", type=dict[str, Any] | None, help="such as '{labels: coarse}'")


def add_devices(parser: Parser) -> None:
    parser.add_argument("--devices", type=int | None, help="processes on each node; by default one, or torchrun's")
    parser.add_argument("--num_nodes", type=int | None, help="nodes, under SLURM")
    parser.add_argument("--accelerator", default="auto", help="auto, cpu or cuda")
