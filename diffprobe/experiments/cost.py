"""What a run will cost, counted without running it."""

import json
import math
from functools import cache

import torch
from torch.utils.flop_counter import FlopCounterMode

from diffprobe.experiments.jobs import Fit
from diffprobe.networks import NETWORKS

# Training samples, and the shape of one. Only CIFAR-100's stand-in is read as Arrays.
_DATA = {"Digits": (1437, (1, 8, 8)), "Flowers102": (2040, (3, 64, 64))}
_CIFAR = 50000, (3, 32, 32)


@cache
def _forward_cost(network: str, shape: tuple[int, ...], arguments: str) -> int:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        NETWORKS[network](shape, **json.loads(arguments))(torch.zeros(1, *shape), torch.ones(1))
    return counter.get_total_flops()


def training_cost(fit: Fit) -> tuple[int, float]:
    """Samples seen and floating-point operations, taking a backward pass as two forward ones."""
    model, data = fit.config["model"]["init_args"], fit.config["data"].get("init_args", {})
    size, shape = _DATA.get(fit.config["data"]["class_path"], _CIFAR)
    if fit.config["data"]["class_path"] == "MoLRG":
        size, shape = data.get("train_size", 6000), (data["n"],)  # type: ignore[assignment]
    elif side := data.get("resolution"):
        shape = shape[0], side, side
    epochs = fit.config["trainer"].get("max_epochs") or math.inf
    samples = int(min(fit.config.get("max_samples") or math.inf, epochs * size))
    network = model["network"]
    forward = _forward_cost(network["class_path"], shape, json.dumps(network.get("init_args", {})))
    levels = model.get("sigmas") or model.get("timesteps") or [None]
    members = len(levels) if fit.config["model"]["class_path"] == "PerNoiseDAE" else 1
    return samples, 3.0 * forward * samples * members
