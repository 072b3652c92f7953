"""Follows the channel axis through a forward pass.

A shape cannot tell a layout: (B, 16, 16, 16) may have its channels first or last. The operations can. A
convolution puts channels second, a linear layer puts them last, and most others keep them or move them visibly.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

TRIAL_BATCH = 2

_CONVOLUTIONS = {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}
_CHANNELS_LAST = {"linear", "addmm", "embedding", "lstm", "gru", "rnn_tanh", "rnn_relu"}
_PRODUCTS = {"matmul", "__matmul__", "bmm", "baddbmm", "einsum", "tensordot"}
_RESHAPES = {"reshape", "reshape_as", "flatten", "unflatten"}
_JOINS = {"cat", "concat", "concatenate"}


class AxisTracer(TorchFunctionMode):
    """Watches a forward pass on TRIAL_BATCH samples that differ in nothing but their content.

    Attributes:
        extra_tokens: For each length of a joined sequence, how many of its first and of its last tokens are the
            same for all samples. Those are class, register or time tokens, and stand for no position.
    """

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self._channel_axes = WeakIdKeyDictionary()
        self._channel_axes[x] = 1
        self.extra_tokens: dict[int, tuple[int, int]] = {}

    def channel_axis(self, tensor: Tensor) -> int | None:
        return self._channel_axes.get(tensor)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        operation = getattr(func, "__name__", "")
        inputs = _tensors([*args, *kwargs.values()])
        if operation in _CONVOLUTIONS and self.channel_axis(inputs[0]) is None:
            self._channel_axes[inputs[0]] = 1
        for output in _tensors([result]):
            self._channel_axes[output] = self._output_axis(operation, inputs, output)
        if operation in _JOINS and result.ndim == 3:
            joined_axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis", 0))
            self._count_extra_tokens(result, joined_axis % 3)
        return result

    def _output_axis(self, operation: str, inputs: list[Tensor], output: Tensor) -> int | None:
        if not inputs:
            return None
        if operation in _CONVOLUTIONS:
            return 1
        if operation in _CHANNELS_LAST:
            return output.ndim - 1
        if _shares_memory(inputs[0], output):
            return _axis_in_view(inputs[0], self.channel_axis(inputs[0]), output)
        if operation in _PRODUCTS:
            times_a_matrix = "matmul" in operation and inputs[-1].ndim == 2
            return output.ndim - 1 if times_a_matrix else None
        peers = [tensor for tensor in inputs if tensor.ndim == output.ndim]
        if operation in _RESHAPES or not peers:
            return _axis_in_copy(inputs[0], self.channel_axis(inputs[0]), output)
        return self._shared_axis(peers)

    def _shared_axis(self, tensors: list[Tensor]) -> int | None:
        """The axis on which the largest of the inputs agree. Smaller ones are broadcast, and say less."""
        known = [tensor for tensor in tensors if self.channel_axis(tensor) is not None]
        largest = max((tensor.numel() for tensor in known), default=0)
        return _only({self._channel_axes[tensor] for tensor in known if tensor.numel() == largest})

    def _count_extra_tokens(self, joined: Tensor, axis: int) -> None:
        if axis == 2 or axis == self.channel_axis(joined) or joined.shape[1 - axis] != TRIAL_BATCH:
            return
        first, second = joined.unbind(1 - axis)
        same = torch.isclose(first, second).all(1).tolist()
        if not all(same):
            self.extra_tokens.setdefault(len(same), (same.index(False), same[::-1].index(False)))


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(value)
    return found


def _only(axes: Iterable[int]) -> int | None:
    candidates = list(axes)
    return candidates[0] if len(candidates) == 1 else None


def _shares_memory(a: Tensor, b: Tensor) -> bool:
    if a.layout != torch.strided or b.layout != torch.strided:
        return False
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def _axes_of_size(tensor: Tensor, size: int) -> list[int]:
    return [axis for axis in range(tensor.ndim) if tensor.shape[axis] == size]


def _axis_in_view(source: Tensor, axis: int | None, view: Tensor) -> int | None:
    """However a view arranges its axes, the step in memory from one channel to the next stays the same."""
    if axis is None or view.stride() == source.stride():
        return axis
    candidates = _axes_of_size(view, source.shape[axis])
    if source.shape[axis] == 1:
        return _only(candidates)
    return _only(candidate for candidate in candidates if view.stride(candidate) == source.stride(axis))


def _axis_in_copy(source: Tensor, axis: int | None, copy: Tensor) -> int | None:
    """The axis of the same size with as many entries before it, or else after it."""
    if axis is None:
        return None
    before = math.prod(source.shape[:axis])
    after = math.prod(source.shape[axis + 1 :])
    return _only(
        candidate
        for candidate in _axes_of_size(copy, source.shape[axis])
        if math.prod(copy.shape[:candidate]) == before or math.prod(copy.shape[candidate + 1 :]) == after
    )
