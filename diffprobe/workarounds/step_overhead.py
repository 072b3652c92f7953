"""Python work that torch and Lightning repeat on every step. For speed: a small network's step takes a millisecond."""

from typing import Any

import torch


class CheapHookNames:
    """A mixin for a LightningModule. Lightning notes the running hook's name on the module 40 times a step."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":
            object.__setattr__(self, name, value)  # without nn.Module's search among parameters and submodules
        else:
            super().__setattr__(name, value)


def skip_gpu_check(optimizer: torch.optim.Optimizer) -> None:
    """For an optimiser on a CPU, which would otherwise look for a GPU driver on every step."""
    optimizer._accelerator_graph_capture_health_check = lambda: None  # type: ignore[method-assign]


def drop_gradients(optimizer: Any) -> None:
    """`zero_grad` without its profiler and compiler hooks."""
    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = None
