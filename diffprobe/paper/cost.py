"""What a run will cost, counted from its config without running it."""

import json
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from diffprobe.configs import class_and_arguments, merged
from diffprobe.errors import InputError
from diffprobe.networks import NETWORKS
from diffprobe.paper.jobs import Run
from diffprobe.paper.training_sets import training_set


class Cost(NamedTuple):
    samples: int
    operations: float


def training_cost(run: Run) -> Cost | None:
    """A backward pass counts as two forward ones. None if the data, the network or the budget cannot be told."""
    config = merged(run.config)
    data = training_set(config.get("data", ""))
    module, model = class_and_arguments(config.get("model", ""))
    network, arguments = class_and_arguments(model.get("network", "MLP"))
    if data is None or network not in NETWORKS or model.get("vae") or model.get("init_from"):
        return None
    samples = _samples(config, data.size)
    networks = _networks(module, model)
    if samples is None or networks is None:
        return None
    try:
        forward = _forward_operations(network, data.shape, json.dumps(arguments))
    except (TypeError, InputError):  # `fit` judges a network's arguments, and names what is wrong with them
        return None
    return Cost(samples, 3.0 * forward * samples * networks)


def _samples(config: dict[str, Any], training_size: int) -> int | None:
    """The first budget that is reached ends a run. To Lightning, -1 means no limit."""
    _, data = class_and_arguments(config["data"])
    trainer = config.get("trainer", {})
    budgets = []
    if config.get("max_samples"):
        budgets.append(config["max_samples"])
    if trainer.get("max_epochs") not in (None, -1):
        budgets.append(trainer["max_epochs"] * (data.get("epoch_size") or training_size))
    if trainer.get("max_steps") not in (None, -1):
        if "batch_size" not in data:
            return None
        budgets.append(trainer["max_steps"] * data["batch_size"])
    return int(min(budgets)) if budgets else None


def _networks(module: str, model: dict[str, Any]) -> int | None:
    """How many networks a run trains."""
    if module == "Diffusion":
        return 1
    levels = model.get("sigmas") or model.get("timesteps")
    return len(levels) if module == "PerNoiseDAE" and levels else None


@cache
def _forward_operations(network: str, shape: tuple[int, ...], arguments_as_json: str) -> int:
    """The embedding of a class costs next to nothing, so it is left out."""
    arguments = json.loads(arguments_as_json) | {"classes": 0}
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        NETWORKS[network](shape, **arguments)(torch.zeros(1, *shape), torch.ones(1))
    return counter.get_total_flops()
