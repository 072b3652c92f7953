"""Options that several commands have."""

import json
import os
import re
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import torch
import yaml
from jsonargparse import ArgumentParser, set_loader

from diffprobe.commands import COMMANDS
from diffprobe.configs import read_config, read_value
from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError, reading, require_choice, require_positive
from diffprobe.evaluation.options import LISTS
from diffprobe.evaluation.ranks import Ranks
from diffprobe.loading import load
from diffprobe.networks import NETWORKS

PARSER_MODE = "diffprobe"
set_loader(PARSER_MODE, read_value, exceptions=(yaml.YAMLError,))
_NOISE = re.compile(r"NoneType|^(Subtypes|Errors|Does not validate|Given value|Expected a path)")
_COUNTS = ("size", "steps", "samples", "epochs", "life", "shots")


class Parser(ArgumentParser):
    """Reports a mistake as one line. `classes` lists the short names that a key accepts."""

    classes: ClassVar[dict[str, list[str]]] = {}

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        lines = dict.fromkeys(line.strip(" -") for line in message.replace('Parser key "config":', "").splitlines())
        text = " ".join(line for line in lines if line and not _NOISE.search(line))
        text = re.sub(r"a <class '(\w+)'>", r"\1", re.sub(r'Parser key "(.*?)"', r"\1", text))
        unknown = re.search(r"(\w+): Expected a dot import path string: (\S+)", text)
        if unknown and (valid := self.classes.get(unknown[1])):
            text = f"unknown {unknown[1]} {unknown[2]!r}; choose from {', '.join(valid)}, or give module.Class"
        raise InputError(text[:600])


def _as_meant(value: Any, key: str) -> Any:
    """1e5 as a count, a lone item as a list, and a network's name in full, since torchvision has an MLP too."""
    if isinstance(value, dict):
        return {name: _as_meant(inner, f"{key}.{name}") for name, inner in value.items()}
    name = key.removesuffix(".class_path").lstrip("-").rpartition(".")[2]
    if name == "network" and isinstance(value, str) and value in NETWORKS:
        return f"diffprobe.networks.{value}"
    if name.endswith(_COUNTS) and isinstance(value, str) and re.fullmatch(r"\d+\.?\d*[eE]\+?\d+", value):
        return str(read_value(value))
    if name in LISTS and isinstance(value, str | int | float) and not str(value).startswith(("[", "null")):
        return f"[{value}]" if key.startswith("-") else [value]
    return value


def expanded(arguments: list[str]) -> list[str]:
    """The arguments as meant, with each config's name replaced by its content."""
    result: list[str] = []
    for before, item in pairwise(["", *arguments]):
        key, value = item.split("=", 1) if item.startswith("--") and "=" in item else (before, item)
        if key in ("--config", "-c"):
            value = json.dumps(_as_meant(read_config(value), ""))
        elif key.startswith("--") and "=" not in key:
            value = _as_meant(value, key)
        result.append(f"{key}={value}" if item.startswith("--") and "=" in item else value)
    return result


def command_parser(name: str) -> Parser:
    return Parser(prog=f"diffprobe {name}", description=COMMANDS[name][1], parser_mode=PARSER_MODE)


def import_from_working_folder() -> None:
    """Lets a config or --network name the user's own module. Last on the path, it cannot hide a package."""
    sys.path.append(str(Path.cwd()))


def add_model(parser: Parser) -> None:
    parser.add_argument("model", help="a run folder, checkpoint, diffusers folder or hub id, or EDM state dict")
    parser.add_argument("--preconditioning", help="vp or edm, for an EDM state dict")
    parser.add_argument("--network", help="module.Class, for a checkpoint of a network that is not built in")


def load_model(config: Any) -> Denoiser:
    kind = None
    if config.network:
        import_from_working_folder()
        module, _, name = config.network.rpartition(".")
        with reading(f"the class {config.network}"):
            kind = getattr(import_module(module), name)
    return load(config.model, config.preconditioning, kind)


def add_devices(parser: Parser) -> None:
    parser.add_argument("--devices", type=int | None, help="processes on each node; by default one, or torchrun's")
    parser.add_argument("--num_nodes", type=int | None, help="nodes, under SLURM")
    parser.add_argument("--accelerator", default="auto", help="auto, cpu or cuda")


def torchrun_layout() -> tuple[int, int]:
    """Processes on each node, and nodes: one and one, unless torchrun started this process."""
    if "LOCAL_WORLD_SIZE" not in os.environ:
        return 1, 1
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return devices, int(os.environ["WORLD_SIZE"]) // devices


def launch(config: Any) -> Ranks:
    """Starts or joins the other processes. A single one does not wait for Lightning to be imported."""
    require_choice("accelerator", config.accelerator, ("auto", "cpu", "cuda"))
    require_positive(devices=config.devices, num_nodes=config.num_nodes)
    devices, nodes = torchrun_layout()
    devices, nodes = config.devices or devices, config.num_nodes or nodes
    cuda = config.accelerator == "cuda" or (config.accelerator == "auto" and torch.cuda.is_available())
    if cuda and devices > torch.cuda.device_count():
        raise InputError(f"{devices} GPUs were asked for, and there are {torch.cuda.device_count()}")
    if devices * nodes == 1:
        return Ranks() if cuda else Ranks(torch.device("cpu"))
    from lightning.fabric import Fabric

    fabric = Fabric(accelerator="cuda" if cuda else "cpu", strategy="ddp", devices=devices, num_nodes=nodes)
    fabric.launch()
    return Ranks(fabric.device, fabric.global_rank, fabric.world_size)
