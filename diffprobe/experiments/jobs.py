"""The two kinds of work that a figure asks for, and the scale that sizes them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diffprobe.configs import merged, read_config
from diffprobe.datasets.named import data_root
from diffprobe.errors import require_choice

SCALES = ("smoke", "cpu", "paper")
_CLASSES = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "flowers102": "Flowers102", "digits": "Digits"}


@dataclass(frozen=True)
class Fit:
    """A training run. Figures that name the same one share it."""

    name: str
    config: dict[str, Any] = field(compare=False)


@dataclass(frozen=True)
class Measure:
    """Rows for a figure's table, under the given `labels`.

    `model` is the folder that `fits` train into, a hub id, or None for the optimal MoLRG posterior. With
    `options` the rows are a sweep's; without, they are what the run's own callbacks found at its end.
    """

    name: str
    model: str | None
    fits: tuple[Fit, ...] = ()
    options: dict[str, Any] | None = None
    labels: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scale:
    """The contents of configs/scale/NAME.yaml over those of the paper's."""

    note: str
    stand_ins: dict[str, str]
    pretrained: str | None
    seeds: list[int]
    sigmas: list[float]
    dae_sigmas: list[float]
    timesteps: list[int]
    dae_timesteps: list[int]
    fig8_sigmas: list[float] | None
    run_per_level: bool
    subset_sizes: list[int]
    widths: list[int]
    samples: int
    probe: dict[str, int]
    pretrained_probe: dict[str, int]
    overlays: dict[str, dict[str, Any]]

    @classmethod
    def named(cls, name: str) -> "Scale":
        require_choice("scale", name, SCALES)
        return cls(**merged(read_config("scale/paper"), read_config(f"scale/{name}")))

    def data(self, name: str) -> tuple[str, dict[str, Any]]:
        """What stands for a data set here, and its config. A stand-in file counts only if it is in the data root."""
        chosen = self.stand_ins.get(name, name)
        if chosen not in _CLASSES and (path := data_root() / chosen).is_file():
            return Path(chosen).stem, {"data": {"class_path": "Arrays", "init_args": {"path": str(path)}}}
        chosen = chosen if chosen in _CLASSES else name
        size = {"data.init_args.resolution": 32} if chosen == "flowers102" else {}
        return chosen, {"data.class_path": _CLASSES[chosen]} | size

    def fit(self, name: str, config: str, dataset: str, changes: dict[str, Any], family: str = "images") -> Fit:
        """A shipped config on a data set, with this scale's overlays and then `changes`."""
        base, (chosen, data) = read_config(config), self.data(dataset)
        arguments = base["model"]["init_args"]
        arguments["network"] = {"class_path": arguments["network"]}
        return Fit(f"{chosen}/{name}", merged(base, data, self.overlays["images"], self.overlays[family], changes))
