"""The size at which the figures run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffprobe.configs import merged, read_config
from diffprobe.datasets.named import data_root
from diffprobe.errors import require_choice
from diffprobe.paper.jobs import Run

SCALES = ("smoke", "quick", "cpu", "paper")
_DATA_MODULES = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "flowers102": "Flowers102", "digits": "Digits"}


@dataclass(frozen=True)
class Scale:
    """The contents of configs/scale/NAME.yaml over those of the paper's."""

    note: str
    stand_ins: dict[str, str]
    pretrained: str | None
    encoder: str | None
    seeds: list[int]
    cifar10_seeds: list[int]
    sigmas: list[float]
    dae_sigmas: list[float]
    timesteps: list[int]
    dae_timesteps: list[int]
    fig8_sigmas: list[float] | None
    run_per_level: bool
    fig5_shares_vp_runs: bool
    subset_sizes: list[int]
    widths: list[int]
    samples: int
    overfit_sigmas: list[float]
    probe: dict[str, int]
    pretrained_probe: dict[str, int]
    overlays: dict[str, dict[str, Any]]

    @classmethod
    def named(cls, name: str) -> "Scale":
        require_choice("scale", name, SCALES)
        return cls(**merged(read_config("scale/paper"), read_config(f"scale/{name}")))

    def image_run(
        self, label: str, config: str, dataset: str, changes: dict[str, Any] | None = None, family: str = "images"
    ) -> Run:
        """A config on a data set, with this scale's overlays for images and for the `family`, and then `changes`."""
        base = read_config(config)
        arguments = base["model"]["init_args"]
        if isinstance(arguments["network"], str):  # so that the overlays can give it arguments
            arguments["network"] = {"class_path": arguments["network"]}
        data_name, data_config = self._data(dataset)
        overlays = [self.overlays["images"], self.overlays[family]]
        return Run(f"{data_name}/{label}", merged(base, data_config, *overlays, changes or {}))

    def _data(self, dataset: str) -> tuple[str, dict[str, Any]]:
        """What stands for a data set here, and its config. A stand-in file counts only if it is in the data root."""
        require_choice("data set", dataset, _DATA_MODULES)
        stand_in = self.stand_ins.get(dataset, dataset)
        if stand_in in _DATA_MODULES:
            dataset = stand_in
        elif (data_root() / stand_in).is_file():
            return Path(stand_in).stem, {
                "data.class_path": "Arrays",
                "data.init_args.path": str(data_root() / stand_in),
            }
        config: dict[str, Any] = {"data.class_path": _DATA_MODULES[dataset]}
        if dataset == "flowers102":
            config["data.init_args.resolution"] = 32
        return dataset, config
