"""Whether the installed torch can use this machine's NVIDIA card. If it cannot, torch itself only takes the CPU."""

import os
import shutil
import subprocess
from functools import cache

import torch

from diffprobe.errors import InputError

_INDEX = "https://download.pytorch.org/whl"
_OLDEST_DRIVER = 525
_OLDEST_DRIVER_OF_CUDA_13 = 580
_OLDEST_CAPABILITY_OF_CUDA_13 = 7.5
_NEWEST_CAPABILITY_OF_CUDA_12_6 = 9.0
_ON_THE_CPU = "To run on the CPU, set CUDA_VISIBLE_DEVICES to nothing"


def require_no_idle_card() -> None:
    """For when torch finds no GPU."""
    are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if are_hidden or not (name := _of_first_card("name")):
        return
    driver = _of_first_card("driver_version")
    problem = f"torch {torch.__version__} cannot use this machine's {name}, whose driver is {driver}"
    raise InputError(f"{problem}. {_remedy(int(driver.partition('.')[0]))}. {_ON_THE_CPU}")


def require_kernels_for(device: torch.device) -> None:
    """torch takes a card that is too old for it, and then fails in its first operation."""
    built_for = [int(name[3:].rstrip("af")) / 10 for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    major, minor = torch.cuda.get_device_capability(device)
    capability = major + minor / 10
    if built_for and capability < min(built_for):
        problem = f"has no kernels for the {torch.cuda.get_device_name(device)}"
        raise InputError(f"torch {torch.__version__} {problem}. {_install('cu126')}. {_ON_THE_CPU}")


@cache
def _of_first_card(field: str) -> str:
    """What nvidia-smi says of the first card that this process is shown. It is empty if there is none."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    query = [program, f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    if "version mismatch" in answer.stdout:
        raise InputError(f"the NVIDIA driver has been updated, and the machine must restart to use it. {_ON_THE_CPU}")
    return "" if answer.returncode else answer.stdout.partition("\n")[0]


def _remedy(driver: int) -> str:
    update = f"Update the driver to {_OLDEST_DRIVER_OF_CUDA_13} or later"
    if driver < _OLDEST_DRIVER:
        return update
    capability = float(_of_first_card("compute_cap"))
    if driver < _OLDEST_DRIVER_OF_CUDA_13 or capability < _OLDEST_CAPABILITY_OF_CUDA_13:
        return _install("cu126") if capability <= _NEWEST_CAPABILITY_OF_CUDA_12_6 else update
    if (torch.version.cuda or "").startswith("13."):
        return "The two suit each other, so check CUDA_VISIBLE_DEVICES and this process's access to the card"
    return _install("cu130")


def _install(wheel: str) -> str:
    version = torch.__version__.partition("+")[0]
    return f"Run: pip install --force-reinstall torch=={version} torchvision --index-url {_INDEX}/{wheel}"
