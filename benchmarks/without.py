"""Runs a command without one of the workarounds: python -m benchmarks.without NAME ARGUMENTS."""

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from diffprobe import cli
from diffprobe.workarounds.process import collect_garbage_rarely


def remove(workaround: str) -> None:
    if workaround in ("keep_freed_memory", "collect_garbage_rarely"):
        setattr(cli, workaround, lambda: None)
        return
    if workaround == "exit_without_teardown":
        setattr(cli, workaround, nullcontext)
        return
    collect_garbage_rarely()  # the command does this before it imports torch
    module: Any = import_module(f"diffprobe.workarounds.{workaround}")
    if workaround == "group_norm":
        del module.GroupNorm.forward
    elif workaround == "dropout":
        del module.Dropout.forward
    elif workaround == "winograd":
        module.gains_from_winograd = lambda layer: False
    elif workaround == "step_overhead":
        del module.CheapHookNames.__setattr__
        module.skip_gpu_check = lambda optimizer: None
        module.drop_gradients = lambda optimizer: optimizer.zero_grad()
    else:
        module.inner_products = lambda a, b: a @ b.T


if __name__ == "__main__":
    remove(sys.argv.pop(1))
    cli.program()
