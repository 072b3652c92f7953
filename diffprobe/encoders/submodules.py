"""Which of a module's parts count as its layers."""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

from torch import nn

_MIDDLE = re.compile(r"(^|[._])(mid|middle|bottleneck|bridge|cent(er|re))(block|$|[._\d])", re.IGNORECASE)
_TRUNK_SHARE = 0.8


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def is_named_middle(name: str) -> bool:
    return _MIDDLE.search(name) is not None


def matching(network: nn.Module, pattern: str) -> list[str]:
    """The submodules that a name or pattern stands for. A `*` stops at a dot, so `blocks.*` means whole blocks."""
    wanted = pattern.split(".")
    found: list[str] = []
    for name, module in network.named_modules(remove_duplicate=False):
        parts = name.split(".")
        if name and len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted)):
            found += _opened(name, module)
    return found


def default_layers(network: nn.Module, prefix: str = "") -> list[str]:
    """Its children, with lists opened up. So is a child that is the real network, or that holds all its blocks."""
    trunk = _trunk(network)
    layers: list[str] = []
    for name, child in network.named_children():
        if name != trunk:
            layers += _opened(prefix + name, child)
        elif isinstance(child, nn.Sequential):
            layers += [f"{prefix}{name}.{index}" for index, _ in child.named_children()]
        else:
            layers += default_layers(child, f"{prefix}{name}.")
    return layers


def _opened(name: str, module: nn.Module) -> Iterator[str]:
    """The module, or the members of a container that cannot be called itself."""
    if not _only_holds(module):
        yield name
        return
    for inner, child in module.named_children():
        yield from _opened(f"{name}.{inner}", child)


def _only_holds(module: nn.Module) -> bool:
    return type(module).forward is nn.Module.forward


def _trunk(network: nn.Module) -> str | None:
    if isinstance(network, nn.Sequential):
        return None
    children = dict(network.named_children())
    with_blocks = [name for name, child in children.items() if any(map(_is_stack, child.modules()))]
    heavy = [
        name
        for name, child in children.items()
        if _is_block(child) and _weight_count(child) > _TRUNK_SHARE * _weight_count(network)
    ]
    for candidates in (heavy, with_blocks):
        if len(candidates) == 1 and not _only_holds(children[candidates[0]]) and not is_named_middle(candidates[0]):
            return candidates[0]
    return None


def _is_block(module: nn.Module) -> bool:
    """Whether it has parts, and a forward pass of its own making."""
    return any(True for _ in module.children()) and not isinstance(module, nn.Sequential) and not _only_holds(module)


def _is_stack(module: nn.Module) -> bool:
    """Whether it lists two or more blocks of one class."""
    if not isinstance(module, nn.Sequential | nn.ModuleList):
        return False
    kinds = Counter(type(child) for child in module.children() if _is_block(child))
    return max(kinds.values(), default=0) >= 2


def _weight_count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())
