"""The `diffprobe` command. It imports nothing heavy until it knows what is asked."""

import sys
from importlib import import_module

from diffprobe import __version__
from diffprobe.commands import COMMANDS
from diffprobe.errors import InputError, RunError, require_choice
from diffprobe.workarounds.process import collect_garbage_rarely, exit_without_teardown, keep_freed_memory, use_utf8

_COMMAND_LIST = "\n".join(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items())
HELP = f"""usage: diffprobe COMMAND [options]

Find the noise level, layer and training step at which a diffusion model's features are good.

{_COMMAND_LIST}

examples:
  diffprobe sweep google/ddpm-cifar10-32 --data cifar10 --probe_size 2000 --test_size 1000
  diffprobe fit --config molrg/diffusion

`diffprobe COMMAND --help` lists a command's options."""


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print(HELP)
        return
    if name == "--version":
        print(__version__)
        return
    try:
        require_choice("command", name, COMMANDS)
        use_utf8()
        keep_freed_memory()
        collect_garbage_rarely()
        import_module(f"diffprobe.commands.{COMMANDS[name].module}").main(name, arguments)
    except (InputError, RunError, OSError) as error:
        print(f"diffprobe: error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def program() -> None:
    """`main` in a process of its own."""
    with exit_without_teardown():
        main()
