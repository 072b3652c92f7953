"""Corners of torch that would give wrong results."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """TF32 rounds float32 to ten bits, which hides the lowest noise levels and stalls a probe's solver.

    cuDNN uses it unless told not to, and many training scripts turn it on for products. These are the newer of torch's
    two kinds of switch. The older, `allow_tf32`, raises once a user has set the newer.
    """
    backends: Any = torch.backends  # its annotations lack the newer switches
    switches = [backends.cudnn.conv, backends.cuda.matmul] if device.type == "cuda" else []
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


def normalises_batches(network: nn.Module) -> bool:
    """The kinds of batch normalisation have no public class in common."""
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in network.modules())


def survive_failed_compiling() -> None:
    """From now on such code runs uncompiled, with a warning. A cluster's node may have no C compiler."""
    torch._dynamo.config.suppress_errors = True


def forward_hooks(layer: nn.Module) -> list[object]:
    """Those that a call of the layer would run. They change what it computes, and torch has no public list of them."""
    everywhere = torch.nn.modules.module
    registries = [
        layer._forward_pre_hooks,
        layer._forward_hooks,
        everywhere._global_forward_pre_hooks,
        everywhere._global_forward_hooks,
    ]
    return [hook for registry in registries for hook in registry.values()]


def reset_own_parameters(layer: nn.Module) -> None:
    """Draws fresh weights for one layer.

    nn.MultiheadAttention has only a private method for it. Without that, an untrained baseline would keep the
    trained attention. Weights with no method at all, such as a class token or a gain, start as is usual for them.
    """
    for name in ("reset_parameters", "_reset_parameters"):
        if hasattr(layer, name):
            getattr(layer, name)()
            return
    for name, weight in layer.named_parameters(recurse=False):
        if weight.ndim > 1:
            nn.init.normal_(weight, std=0.02)
        else:
            nn.init.constant_(weight, 0 if "bias" in name or "beta" in name else 1)
