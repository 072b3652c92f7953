"""Finds figures. A figure is one module, shipped in `figures/` or anywhere else, with these functions:

sources(scale) -> list[Source]          The runs and sweeps whose rows it needs.
draw(table, folder) -> Figure           Its picture, from those rows averaged over seeds.
claims(table) -> Iterator[Claim]        Optional: the verdict on each of its claims.
illustrate(open_model, sources, folder) Optional: stores whatever else `draw` needs from the models themselves.
"""

import pkgutil
import runpy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, require_choice
from diffprobe.paper import figures
from diffprobe.paper.checks import Claim
from diffprobe.paper.jobs import Source
from diffprobe.paper.scale import Scale
from diffprobe.user_code import allow_imports_from_working_folder

OpenModel = Callable[[Source], Encoder]
_RUNNERS_FOLDERS = ("configs", "runs", "sweeps")


@dataclass(frozen=True)
class FigureModule:
    name: str
    sources: Callable[[Scale], list[Source]]
    draw: Callable[[pd.DataFrame, Path], Figure]
    claims: Callable[[pd.DataFrame], Iterable[Claim]] | None = None
    illustrate: Callable[[OpenModel, list[Source], Path], None] | None = None


def shipped_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(figures.__path__)]


def paper_names() -> list[str]:
    """The paper's own figures and its table."""
    return [name for name in shipped_names() if name.startswith(("fig", "table"))]


def find_figures(asked: Sequence[str]) -> list[FigureModule]:
    """From shipped names, `all` and paths of .py files."""
    names = []
    for name in asked:
        names += paper_names() if name == "all" else [name]
    found = [find_figure(name) for name in dict.fromkeys(names)]
    if len({figure.name for figure in found}) < len(found):
        raise InputError("two of the figures have the same name, and would share a folder; rename one file")
    return found


def find_figure(name: str) -> FigureModule:
    if not name.endswith(".py"):
        require_choice("figure", name, shipped_names())
        return _from_namespace(name, vars(import_module(f"{figures.__name__}.{name}")))
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"there is no figure at {path}")
    if path.stem in (*shipped_names(), *_RUNNERS_FOLDERS):
        raise InputError(f"the name {path.stem} is taken; rename {path}")
    allow_imports_from_working_folder()
    return _from_namespace(path.stem, runpy.run_path(str(path)))


def _from_namespace(name: str, namespace: dict[str, Any]) -> FigureModule:
    for required in ("sources", "draw"):
        if required not in namespace:
            raise InputError(f"the figure {name} needs a function called {required}")
    return FigureModule(
        name, namespace["sources"], namespace["draw"], namespace.get("claims"), namespace.get("illustrate")
    )
