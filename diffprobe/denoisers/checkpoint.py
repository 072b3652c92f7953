"""Reads checkpoints and state dicts without running or importing anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from diffprobe.errors import InputError, reading

KEY = "diffprobe"
FORMAT_VERSION = 1
LAST = Path("checkpoints/last.ckpt")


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
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is damaged, or holds more than weights and plain values") from error
