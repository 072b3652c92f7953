"""The size of the data in a run's config, without opening them."""

from pathlib import Path
from typing import Any, NamedTuple

from diffprobe.configs import class_and_arguments


class TrainingSet(NamedTuple):
    size: int
    shape: tuple[int, ...]


_NAMED = {
    "CIFAR10": TrainingSet(50000, (3, 32, 32)),
    "CIFAR100": TrainingSet(50000, (3, 32, 32)),
    "Digits": TrainingSet(1437, (1, 8, 8)),
    "Flowers102": TrainingSet(2040, (3, 64, 64)),
}
_STAND_INS = {"cifar100_part.npz": TrainingSet(10000, (3, 32, 32))}


def training_set(data: str | dict[str, Any]) -> TrainingSet | None:
    """From the `data` of a config. None for a user's own data, whose size no config says."""
    name, arguments = class_and_arguments(data)
    if name == "MoLRG":
        return TrainingSet(arguments.get("train_size", 6000), (arguments.get("n", 10),))
    if name == "Arrays":
        known = _STAND_INS.get(Path(arguments.get("path", "")).name)
    else:
        known = _NAMED.get(name)
    resolution = arguments.get("resolution")
    if known is None or resolution is None:
        return known
    height, width = (resolution, resolution) if isinstance(resolution, int) else resolution
    return TrainingSet(known.size, (known.shape[0], height, width))
