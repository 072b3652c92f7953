"""manifest.json: how the rows of a folder were made."""

import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from diffprobe import __version__
from diffprobe.errors import InputError, reading
from diffprobe.files import write_json
from diffprobe.runtime.devices import device_name
from diffprobe.runtime.ranks import Ranks

FORMAT_VERSION = 3


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if there is none."""
    path = folder / "manifest.json"
    if not path.exists():
        return {}
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} has results of format {manifest['format_version']}; upgrade diffprobe")
    return manifest


def write_manifest(folder: Path, content: dict[str, Any], ranks: Ranks) -> None:
    hardware = {"device": device_name(ranks.device), "processes": ranks.world, "threads": torch.get_num_threads()}
    manifest = {"format_version": FORMAT_VERSION, **content, "versions": _versions(), "hardware": hardware}
    write_json(folder / "manifest.json", manifest)


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "lightning", "diffusers", "numpy")}
    return {"diffprobe": __version__, "python": platform.python_version(), **libraries}
