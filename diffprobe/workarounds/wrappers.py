"""torch's wrappers around a module. They rename its layers, and hide them from hooks: features would be missing."""

import sys
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel


def unwrapped(network: nn.Module) -> nn.Module:
    """The module inside DataParallel, DDP, an average of weights or `torch.compile`."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel | AveragedModel):
        return unwrapped(network.module)
    compiled = dict(network.named_children()).get("_orig_mod")
    return network if compiled is None else unwrapped(compiled)


def eagerly() -> AbstractContextManager[object]:
    """Compiled code ignores a hook that came after it was compiled. The compiler is not imported just for this."""
    if "torch._dynamo" not in sys.modules or torch.compiler.is_compiling():
        return nullcontext()
    return torch.compiler.set_stance("force_eager")
