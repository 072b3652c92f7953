"""What the runs will cost, counted without running them."""

import json
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from diffprobe.networks import NETWORKS
from diffprobe.paper.jobs import Run, Source, runs_of, sweeps_of
from diffprobe.paper.runner import Runner
from diffprobe.paper.training_sets import training_set

_TERA = 1e12


class Cost(NamedTuple):
    samples: int
    operations: float


def dry_run(runner: Runner, sources: Sequence[Source]) -> str:
    """Each job, whether it is done, and what training is left."""
    lines = []
    left = 0.0
    for run in runs_of(sources):
        cost = training_cost(run)
        is_done = runner.is_finished(run)
        if not is_done:
            left += cost.operations
        amount = f"{cost.samples:>13,} samples {cost.operations / _TERA:>13,.1f} TFLOP"
        lines.append(f"fit    {_state(is_done)}{run.name:<48}{amount}")
    for source in sweeps_of(sources):
        lines.append(f"sweep  {_state(runner.is_finished(source))}{source.name}")
    on_cpu = f"{left / 1e11 / 3600:,.2f} h at 100 GFLOP/s (two CPU cores)"
    on_gpu = f"{left / 1e14 / 3600:,.2f} h at 100 TFLOP/s (one GPU)"
    lines.append(f"Training left: {left / _TERA:,.0f} TFLOP, or {on_cpu}, {on_gpu}. Sweeps come on top.")
    return "\n".join(lines)


def _state(is_done: bool) -> str:
    return "done  " if is_done else "to do "


def training_cost(run: Run) -> Cost:
    """A backward pass counts as two forward ones."""
    config = run.config
    model = config["model"]["init_args"]
    data = training_set(config["data"])
    epochs = config["trainer"].get("max_epochs") or math.inf
    samples = int(min(config.get("max_samples") or math.inf, epochs * data.size))
    networks = 1
    if config["model"]["class_path"] == "PerNoiseDAE":
        networks = len(model.get("sigmas") or model["timesteps"])
    network = model["network"]
    forward = _forward_operations(network["class_path"], data.shape, json.dumps(network.get("init_args", {})))
    return Cost(samples, 3.0 * forward * samples * networks)


@cache
def _forward_operations(network: str, shape: tuple[int, ...], arguments_as_json: str) -> int:
    """The embedding of a class costs next to nothing, so it is left out."""
    arguments = json.loads(arguments_as_json) | {"classes": 0}
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        NETWORKS[network](shape, **arguments)(torch.zeros(1, *shape), torch.ones(1))
    return counter.get_total_flops()
