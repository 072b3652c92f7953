"""Digests of a user's source code, which tell whether it has been edited."""

import ast
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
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
            trees[module] = _parsed(getattr(module, "__file__", ""))
        is_module = isinstance(vars(module).get(name), ModuleType)  # calls on `torch` change nothing of the user's
        statements = [] if is_module else _statements_about(name, trees[module])
        sources = [ast.unparse(statement) for statement in statements] + _origins(name, trees[module])
        sources += [source for statement in statements for source in _imported_inside(statement, module)]
        if sources:
            digests[f"{module.__name__}.{name}"] = digest(sources)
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
    return _is_users_file(module.__name__, getattr(module, "__file__", None))


def _is_users_file(module_name: str, file: str | None) -> bool:
    if not file or not file.endswith(".py") or module_name.partition(".")[0] == "diffprobe":
        return False
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return not any(Path(file).is_relative_to(library) for library in libraries)


def _parsed(file: str) -> ast.Module:
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError):  # it has been removed, or is being edited
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree


def _statements_about(name: str, tree: ast.Module) -> list[ast.stmt]:
    """The top-level statements that define a name, or that may change what it holds."""
    return [statement for statement in tree.body if _binds(statement, name) or _changes(statement, name, tree)]


def _changes(statement: ast.AST, name: str, tree: ast.Module) -> bool:
    """As `settings["power"] = 2` and `settings.update(...)` do, or a decorator that fills a registry."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        decorators = {each for decorator in statement.decorator_list for each in _names_in(decorator)}
        definitions = [other for other in tree.body if isinstance(other, ast.FunctionDef) and other.name in decorators]
        return any(name in _names_in(definition) for definition in definitions) or _is_method_of(statement, name)
    if isinstance(statement, ast.Assign):
        return any(name in _names_in(target) for target in statement.targets)
    if isinstance(statement, ast.AugAssign):
        return name in _names_in(statement.target)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return isinstance(statement.value.func, ast.Attribute) and name in _names_in(statement.value.func)
    return False


def _is_method_of(definition: ast.FunctionDef | ast.ClassDef, name: str) -> bool:
    """Whether one of its decorators is, as in `@registry.add`."""
    attributes = [
        node for each in definition.decorator_list for node in ast.walk(each) if isinstance(node, ast.Attribute)
    ]
    return any(name in _names_in(attribute) for attribute in attributes)


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _origins(name: str, tree: ast.Module) -> list[str]:
    """What the name stands for, if it is imported under another's."""
    imports = [statement for statement in tree.body if isinstance(statement, ast.Import | ast.ImportFrom)]
    return [alias.name for statement in imports for alias in statement.names if alias.asname == name]


def _imported_inside(statement: ast.AST, module: ModuleType) -> Iterator[str]:
    """The whole source of the user's modules that a function imports when it runs. They may not be loaded yet."""
    for node in ast.walk(statement):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = ["." * node.level + (node.module or "")]
        for name in names:
            with suppress(ImportError, ValueError):
                spec = find_spec(name, module.__package__)
                if spec and spec.origin and _is_users_file(spec.name, spec.origin):
                    yield ast.unparse(_parsed(spec.origin))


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
                if (alias.asname or alias.name) in (name, "*") and source and _is_users(source):
                    yield source, name if alias.name == "*" else alias.name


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
