"""A parser that reads options as people type them, and reports a mistake as one line."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import yaml
from jsonargparse import ArgumentParser, set_loader

from diffprobe.commands import COMMANDS
from diffprobe.configs import read_config, read_value
from diffprobe.errors import InputError
from diffprobe.loading.run_config import placed
from diffprobe.networks import NETWORKS
from diffprobe.sweeps.options import LISTS

PARSER_MODE = "diffprobe"
set_loader(PARSER_MODE, read_value, exceptions=(yaml.YAMLError,))

_UNHELPFUL_LINE = re.compile(r"NoneType|^(Subtypes|Errors|Does not validate|Given value|Expected a path)")
_UNKNOWN_CLASS = re.compile(r"(?P<key>\w+): Expected a dot import path string: (?P<name>\S+)")
_KNOWN_SUBCLASSES = re.compile(r",\s+known\s+subclasses:[^)]*")
_SCIENTIFIC_NUMBER = re.compile(r"\d+\.?\d*[eE]\+?\d+")
_LISTS_OF = {"": LISTS, "probe": LISTS, "csnr": LISTS, "feature_maps": LISTS, "model": ("sigmas", "timesteps")}
_ENDINGS_OF_COUNTS = ("size", "steps", "samples", "epochs", "life", "shots")


class Parser(ArgumentParser):
    """`classes` lists the short names that a key accepts."""

    classes: ClassVar[dict[str, list[str]]] = {}

    def format_help(self, *formatter: Any) -> str:
        """jsonargparse lists every subclass that has been imported, which for a network are all of torch's layers."""
        text = _KNOWN_SUBCLASSES.sub("", super().format_help(*formatter))
        choices = [
            f"  {key}: {', '.join(names)}\n" for key, names in self.classes.items() if re.search(rf"[-.]{key} ", text)
        ]
        return (
            f"{text}\nBuilt-in classes, besides any module.Class of your own:\n{''.join(choices)}" if choices else text
        )

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """jsonargparse gives only text, with a line for each type that it tried."""
        lines = [line.strip(" -") for line in message.replace('Parser key "config":', "").splitlines()]
        text = " ".join(line for line in dict.fromkeys(lines) if line and not _UNHELPFUL_LINE.search(line))
        text = re.sub(r'Parser key "(.*?)"', r"\1", text)
        text = re.sub(r"a <class '(\w+)'>", r"\1", text)
        unknown = _UNKNOWN_CLASS.search(text)
        if unknown and unknown["key"] in self.classes:
            valid = ", ".join(self.classes[unknown["key"]])
            text = f"unknown {unknown['key']} {unknown['name']!r}; choose from {valid}, or give module.Class"
        raise InputError(text)


def command_parser(name: str) -> Parser:
    return Parser(prog=f"diffprobe {name}", description=COMMANDS[name].summary, parser_mode=PARSER_MODE)


def expanded(arguments: list[str]) -> list[str]:
    """The arguments as meant, with each config's name replaced by its content."""
    result = []
    previous = ""
    for argument in arguments:
        if argument.startswith("--") and "=" in argument:
            flag, value = argument.split("=", 1)
            result.append(f"{flag}={_flag_as_meant(flag, value)}")
        elif previous.startswith("-") and "=" not in previous and not argument.startswith("--"):
            result.append(_flag_as_meant(previous, argument))
        else:
            result.append(argument)
        previous = argument
    return result


def _flag_as_meant(flag: str, text: str) -> str:
    if flag in ("--config", "-c"):
        return json.dumps(_config_as_meant(placed(read_config(text), Path(text).expanduser()), ""))
    key = flag.lstrip("-")
    if _is_lone_item(key, text):
        return f"[{text}]"
    return _value_as_meant(key, text)


def _config_as_meant(value: Any, key: str) -> Any:
    if key.endswith(".class_path") and not value:
        raise InputError(f"{key.lstrip('.')} is empty; name a class")
    if isinstance(value, dict):
        return {name: _config_as_meant(inner, f"{key}.{name}") for name, inner in value.items()}
    if _is_lone_item(key, value):
        return [value]
    return _value_as_meant(key, value) if isinstance(value, str) else value


def _option_name(key: str) -> str:
    return key.removesuffix(".class_path").rpartition(".")[2]


def _is_lone_item(key: str, value: Any) -> bool:
    """Whether a list was given without its brackets. A user's own classes may have arguments of the same names."""
    owner, _, name = key.replace(".init_args", "").lstrip(".").rpartition(".")
    if name not in _LISTS_OF.get(owner, ()):
        return False
    return isinstance(value, str | int | float) and not str(value).startswith(("[", "null"))


def _value_as_meant(key: str, text: str) -> str:
    """1e5 as a count, and a network's name in full, since torchvision has an MLP too."""
    name = _option_name(key)
    if name == "network" and text in NETWORKS:
        return f"diffprobe.networks.{text}"
    if name.endswith(_ENDINGS_OF_COUNTS) and _SCIENTIFIC_NUMBER.fullmatch(text):
        return str(read_value(text))
    return text
