"""Reads checkpoints and state dicts without running or importing anything that they name."""

import pickle
from argparse import Namespace
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import torch
from safetensors.torch import load_file

from diffprobe.errors import InputError, listed, reading

KEY = "diffprobe"
FORMAT_VERSION = 2
LAST = Path("checkpoints/last.ckpt")
# Training scripts save their command line with the weights. These classes only hold values.
_HOLDERS: list[Any] = [
    Namespace,
    *((PurePosixPath, f"{module}.PosixPath") for module in ("pathlib", "pathlib._local")),
    *((PureWindowsPath, f"{module}.WindowsPath") for module in ("pathlib", "pathlib._local")),
]


def read_checkpoint(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, which runs code when opened. In your EDM environment, export it with "
            "torch.save(pickle.load(file)['ema'].state_dict(), 'weights.pt')"
        )
    if not path.is_file():
        raise InputError(f"there is no checkpoint at {path}")
    with reading(f"{path}, which is truncated or no checkpoint"):
        content = _read_plain_values(path)
        if not isinstance(content, dict):
            raise InputError(f"{path} holds a {type(content).__name__}, not a checkpoint or state dict")
        if KEY in content and content[KEY]["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {content[KEY]['format_version']}; upgrade diffprobe to open it")
    return content


def _read_plain_values(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    try:
        with torch.serialization.safe_globals(_HOLDERS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds more than weights and plain values{_refused_classes(path)}. If you trust "
            "it, open it yourself and save its state dict alone"
        ) from error


def _refused_classes(path: Path) -> str:
    with suppress(Exception), torch.serialization.safe_globals(_HOLDERS):
        if names := torch.serialization.get_unsafe_globals_in_checkpoint(path):
            return f" ({listed(sorted(names), 100)})"
    return ""
