"""Imports what a user names on the command line or in a config. Names in checkpoints never come here."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from diffprobe.errors import reading


def allow_imports_from_working_folder() -> None:
    """The folder goes last on the path, where it cannot hide an installed package."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def import_named(dotted_name: str) -> Any:
    """The object that `module.name` stands for."""
    allow_imports_from_working_folder()
    module, _, name = dotted_name.rpartition(".")
    with reading(dotted_name):
        return getattr(import_module(module), name)
