"""The `diffprobe` command. It imports nothing heavy until it knows what is asked."""

import ctypes
import gc
import platform
import sys
from importlib import import_module

from diffprobe import __version__
from diffprobe.commands import COMMANDS
from diffprobe.errors import InputError, RunError

HELP = f"""usage: diffprobe COMMAND [options]

Find the noise level, layer and training step at which a diffusion model's features are good.

{chr(10).join(f"  {name:<10}{text}" for name, (_, text) in COMMANDS.items())}

examples:
  diffprobe sweep google/ddpm-cifar10-32 --data cifar10 --probe_size 2000 --test_size 1000
  diffprobe fit --config molrg/diffusion

`diffprobe COMMAND --help` lists a command's options."""


def keep_freed_memory() -> None:
    """glibc hands each large activation back to the system and faults it in again, a fifth of CPU time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**26 + 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else HELP)
        return
    try:
        if name not in COMMANDS:
            raise InputError(f"unknown command {name!r}; choose from {', '.join(COMMANDS)}")
        keep_freed_memory()
        gc.set_threshold(100_000)  # importing torch and diffusers otherwise spends a second in collections
        import_module(f"diffprobe.commands.{COMMANDS[name][0]}").main(name, arguments)
    except (InputError, RunError, OSError) as error:
        print(f"diffprobe: error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
