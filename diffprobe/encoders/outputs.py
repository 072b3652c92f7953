"""The tensor that matters in whatever a module returns."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor

_USUAL_NAMES = ("sample", "last_hidden_state")


def main_tensor(output: Any, item: int = 0) -> Tensor | None:
    """A tensor itself. Of a tuple, dictionary or dataclass: its `sample`, or else number `item` of its tensors."""
    if isinstance(output, Tensor):
        return output
    if is_dataclass(output):
        output = {field.name: getattr(output, field.name) for field in fields(output)}
    if isinstance(output, Mapping):
        output = [output[name] for name in _USUAL_NAMES if name in output] or list(output.values())
    if not isinstance(output, tuple | list):
        return None
    tensors = [part for part in output if isinstance(part, Tensor)]
    return tensors[item] if tensors else None
