"""Whether the installed torch can use this machine's NVIDIA card. If it cannot, torch itself only takes the CPU."""

import csv
import os
import shutil
import subprocess
from functools import cache
from typing import NamedTuple

import torch

from diffprobe.errors import InputError

_INDEX = "https://download.pytorch.org/whl"
_OLDEST_DRIVER = 525
_OLDEST_DRIVER_OF_CUDA_13 = 580
_OLDEST_CAPABILITY_OF_CUDA_13 = 7.5
_NEWEST_CAPABILITY_OF_CUDA_12_6 = 9.0
_ON_THE_CPU = "To run on the CPU, set CUDA_VISIBLE_DEVICES to nothing"


class Card(NamedTuple):
    name: str
    capability: float
    driver: str


def require_no_idle_card() -> None:
    """For when torch finds no GPU."""
    are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not are_hidden and (cards := _listed_cards()):
        raise InputError(_refusal(cards[0]))


def require_kernels_for(device: torch.device) -> None:
    """torch takes a card that is too old for it, and then fails in its first operation."""
    built_for = [int(name[3:].rstrip("af")) / 10 for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    major, minor = torch.cuda.get_device_capability(device)
    capability = major + minor / 10
    if built_for and capability < min(built_for):
        problem = f"has no kernels for the {torch.cuda.get_device_name(device)}"
        raise InputError(f"torch {torch.__version__} {problem}. {_install('cu126')}. {_ON_THE_CPU}")


@cache
def _listed_cards() -> list[Card]:
    """Those that the driver shows to this process."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    query = [program, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    if "version mismatch" in answer.stdout:
        raise InputError(f"the NVIDIA driver has been updated, and the machine must restart to use it. {_ON_THE_CPU}")
    if answer.returncode:
        return []
    rows = csv.reader(answer.stdout.splitlines(), skipinitialspace=True)
    return [Card(name, float(capability), driver) for name, capability, driver in rows]


def _refusal(card: Card) -> str:
    problem = f"torch {torch.__version__} cannot use this machine's {card.name}, whose driver is {card.driver}"
    return f"{problem}. {_remedy(card)}. {_ON_THE_CPU}"


def _remedy(card: Card) -> str:
    driver = int(card.driver.partition(".")[0])
    if driver >= _OLDEST_DRIVER_OF_CUDA_13 and card.capability >= _OLDEST_CAPABILITY_OF_CUDA_13:
        major, _, _ = (torch.version.cuda or "").partition(".")
        if major == "13":
            return "The two suit each other, so check CUDA_VISIBLE_DEVICES and this process's access to the card"
        return _install("cu130")
    if driver >= _OLDEST_DRIVER and card.capability <= _NEWEST_CAPABILITY_OF_CUDA_12_6:
        return _install("cu126")
    return f"Update the driver to {_OLDEST_DRIVER_OF_CUDA_13} or later"


def _install(wheel: str) -> str:
    version = torch.__version__.partition("+")[0]
    return f"Run: pip install --force-reinstall torch=={version} torchvision --index-url {_INDEX}/{wheel}"
