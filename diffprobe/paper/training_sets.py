"""The size of the data in a run's config, without opening them."""

from typing import Any, NamedTuple


class TrainingSet(NamedTuple):
    size: int
    shape: tuple[int, ...]


_CIFAR = TrainingSet(50000, (3, 32, 32))
_OTHERS = {
    "Digits": TrainingSet(1437, (1, 8, 8)),
    "Flowers102": TrainingSet(2040, (3, 64, 64)),
    "Arrays": TrainingSet(10000, (3, 32, 32)),  # the stand-in for CIFAR-100
}


def training_set(config: dict[str, Any]) -> TrainingSet:
    """From the `data` of a config."""
    arguments = config.get("init_args", {})
    if config["class_path"] == "MoLRG":
        return TrainingSet(arguments.get("train_size", 6000), (arguments.get("n", 10),))
    known = _OTHERS.get(config["class_path"], _CIFAR)
    side = arguments.get("resolution")
    return TrainingSet(known.size, (known.shape[0], side, side)) if side else known
