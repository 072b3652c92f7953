"""The config that `fit` writes into a run folder."""

from pathlib import Path
from typing import Any

from diffprobe.configs import read_config
from diffprobe.denoisers.checkpoint import LAST

# People edit config.yaml and pass it again, so what the run was trained with is kept in a second file.
RECORD = ".trained-with.yaml"


def recorded_config(folder: Path) -> Path:
    return folder / RECORD if (folder / RECORD).exists() else folder / "config.yaml"


def placed(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """A run's config, or a copy beside it, means the folder that it lies in, unless its folder has been edited."""
    folder = path.parent
    is_written_by_fit = {"trainer", "checkpoint", "ckpt_path"} <= config.keys()
    is_in_a_run = recorded_config(folder).exists() and any((folder / name).exists() for name in (LAST, "results.csv"))
    if not (is_written_by_fit and is_in_a_run):
        return config
    recorded = read_config(str(recorded_config(folder))).get("trainer", {})
    if config["trainer"].get("default_root_dir") != recorded.get("default_root_dir"):
        return config
    return config | {"trainer": config["trainer"] | {"default_root_dir": str(folder)}}
