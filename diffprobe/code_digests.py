"""Digests of a user's source code, which tell whether it has been edited."""

import ast
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from diffprobe.files import digest

_Name = tuple[ModuleType, str]


def code_digests(objects: Iterable[object]) -> dict[str, str]:
    """By dotted name: each class or function, and whatever it uses of the user's other code.

    Comments, docstrings, layout, unused parts of the same files and installed libraries do not count.
    """
    digests: dict[str, str] = {}
    trees: dict[ModuleType, ast.Module] = {}
    pending = [name for each in objects for name in _definition_of(each)]
    visited = set()
    while pending:
        module, name = pending.pop()
        if (module, name) in visited:
            continue
        visited.add((module, name))
        if module not in trees:
            trees[module] = _parsed(module)
        statements = [statement for statement in trees[module].body if _binds(statement, name)]
        if statements:
            digests[f"{module.__name__}.{name}"] = digest([ast.unparse(statement) for statement in statements])
        pending += _definition_of(vars(module).get(name))
        pending += _imported(trees[module], module, name)
        pending += [used for statement in statements for used in _names_used(statement, module)]
    return digests


def _definition_of(value: object) -> list[_Name]:
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return []
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return [(module, value.__qualname__.partition(".")[0])] if module and _is_users(module) else []


def _is_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if not file or module.__name__.partition(".")[0] == "diffprobe":
        return False
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return not any(Path(file).is_relative_to(library) for library in libraries)


def _parsed(module: ModuleType) -> ast.Module:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, SyntaxError):  # it was typed at a prompt, or is being edited
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree


def _binds(statement: ast.AST, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name == name
    if isinstance(statement, ast.Name):
        return statement.id == name and isinstance(statement.ctx, ast.Store)
    return any(_binds(child, name) for child in ast.iter_child_nodes(statement))


def _imported(tree: ast.Module, module: ModuleType, name: str) -> Iterator[_Name]:
    """Where `from constants import SCALE` leads. Unlike a function, a number does not know where it was defined."""
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            source = sys.modules.get(resolve_name("." * statement.level + (statement.module or ""), module.__package__))
            for alias in statement.names:
                if (alias.asname or alias.name) == name and source and _is_users(source):
                    yield source, alias.name


def _names_used(statement: ast.AST, module: ModuleType) -> Iterator[_Name]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield module, node.id
        elif isinstance(node, ast.Attribute):
            owner = _module_meant(node.value, module)
            if owner and _is_users(owner):
                yield owner, node.attr


def _module_meant(node: ast.AST, within: ModuleType) -> ModuleType | None:
    """The module that `package.module` stands for, if it is one."""
    value = None
    if isinstance(node, ast.Name):
        value = vars(within).get(node.id)
    elif isinstance(node, ast.Attribute) and (owner := _module_meant(node.value, within)):
        value = vars(owner).get(node.attr)
    return value if isinstance(value, ModuleType) else None
