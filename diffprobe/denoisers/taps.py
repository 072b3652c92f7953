"""Reads named layers out of any module, and ends its forward pass after the last one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.base import Output
from diffprobe.errors import InputError


class _Done(BaseException):
    """Not an Exception, so that a handler inside the user's forward pass cannot swallow it."""


def pool(activation: Tensor) -> Tensor:
    """(B, C, H, W) or tokens (B, T, C) -> their float32 mean (B, C). Vectors pass through."""
    if activation.ndim <= 2:
        return activation.to(torch.float32, copy=True)  # a later in-place operation must not reach it
    if activation.ndim > 3:
        activation = activation.flatten(2).transpose(1, 2)
    return activation.mean(1, dtype=torch.float32)


@contextmanager
def tapped(network: nn.Module, layers: Sequence[str], stop: bool, item: int = 0) -> Iterator[Output]:
    """Collects `layers` from the call made inside the block. Of a tuple output, `item` is the activation."""
    output = Output()

    def record(name: str, module: nn.Module, inputs: Any, result: Any) -> None:
        if name not in output.features:  # a module that is called again keeps its first output
            activation = result if isinstance(result, Tensor) else result[item]
            output.features[name], output.shapes[name] = pool(activation), tuple(activation.shape[1:])
        if stop and len(output.features) == len(layers):
            raise _Done

    with ExitStack() as hooks, suppress(_Done):
        for name in layers:
            hooks.enter_context(network.get_submodule(name).register_forward_hook(partial(record, name)))
        yield output
    for name in set(layers) - set(output.features):
        raise InputError(f"the layer {name!r} is not called in the network's forward pass")


def trace_layers(network: nn.Module, call: Callable[[], Any], batch: int) -> list[str]:
    """The network's children, with lists of modules opened up, in the order in which `call` finishes them."""

    def children(module: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
        for name, child in module.named_children():
            if isinstance(child, nn.ModuleList | nn.ModuleDict):
                yield from children(child, f"{prefix}{name}.")
            else:
                yield prefix + name, child

    order: dict[str, None] = {}

    def record(name: str, module: nn.Module, inputs: Any, result: Any) -> None:
        activation = result[0] if isinstance(result, tuple) else result
        if isinstance(activation, Tensor) and activation.ndim > 1 and len(activation) == batch:
            order[name] = None

    with ExitStack() as hooks:
        for name, child in children(network, ""):
            hooks.enter_context(child.register_forward_hook(partial(record, name)))
        call()
    return list(order)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients; every submodule gets its own mode back."""
    modes = [(module, module.training) for module in network.modules()]
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training
