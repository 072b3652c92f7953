"""One config and one process to a run folder."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, LightningModule, Trainer

from diffprobe.callbacks.dashboard import describe_run
from diffprobe.callbacks.trainer_state import writers
from diffprobe.code_digests import code_digests
from diffprobe.configs import read_config
from diffprobe.denoisers.checkpoint import LAST
from diffprobe.errors import InputError, listed, reading
from diffprobe.files import Difference, described, differences, exclusive, write_json, write_text
from diffprobe.loading.run_config import RECORD, recorded_config
from diffprobe.runtime.ranks import Ranks
from diffprobe.user_code import import_named

# The budget, the hardware and the bookkeeping may change when a run is resumed.
_MAY_CHANGE = [
    "max_samples",
    "ckpt_path",
    "checkpoint*",
    "model.init_args.compile_network",
    "trainer.max_*",
    "trainer.min_*",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.accelerator",
    "trainer.strategy*",
    "trainer.plugins*",
    "trainer.accumulate_grad_batches",
    "trainer.benchmark",
    "trainer.default_root_dir",
    "trainer.logger*",
    "trainer.log_every_n_steps",
    "trainer.enable_*",
    "trainer.profiler*",
]
# Data may move too, and so may an auto-encoder. Their content is checked against the checkpoint and the manifest.
_PLACES_OF_DATA = [
    "data.init_args.root",
    "data.init_args.path",
    "data.init_args.probe_data",
    "model.init_args.vae",
    "probe.*data",
    "csnr.*data",
    "feature_maps.*data",
]

Config = dict[str, Any]


class RunFolder(Callback):
    """Locks the folder, and records the config and the user's code once the run has passed every check.

    `with_defaults` completes a stored config, which lacks the options that later releases have added.
    """

    def __init__(self, folder: Path, config: Config, with_defaults: Callable[[Config], Config]) -> None:
        self.folder = folder
        self.config = config
        self._with_defaults = with_defaults
        self._lock = ExitStack()
        trained_by = _class_paths([config["model"], config["data"], config["trainer"]["callbacks"]])
        weighting = config["model"].get("init_args", {}).get("weighting") or ""
        if "." in weighting:
            trained_by.add(weighting)
        self._code = code_digests(map(import_named, trained_by))
        self.has_trained = False

    def stored_config(self) -> Config:
        return read_config(str(recorded_config(self.folder)))

    def holds_this_run(self) -> bool:
        """Whether it has a checkpoint of this run. Another run's, or a sweep's results, are an error."""
        if not ((self.folder / LAST).exists() or (self.folder / "results.csv").exists()):
            return False
        advice = "choose another trainer.default_root_dir"
        if not recorded_config(self.folder).exists():
            raise InputError(f"{self.folder} holds results without a config.yaml; {advice}")
        changes = self._forbidden_changes()
        if changes:
            raise InputError(f"{self.folder} holds a different run ({described(changes)}); {advice}")
        self._require_same_code()
        return (self.folder / LAST).exists()

    def _require_same_code(self) -> None:
        record = self.folder / "code.json"
        if not record.exists():
            return
        with reading(record):
            before = json.loads(record.read_bytes())
        edited = [change.key for change in differences(before, self._code)]
        if edited:
            raise InputError(
                f"{self.folder} was trained with other code ({listed(edited, 120)}); choose another "
                f"trainer.default_root_dir or, if the edit changes no result, delete {record}"
            )

    def _forbidden_changes(self) -> list[Difference]:
        stored = _without(self.stored_config(), _MAY_CHANGE)
        present = _without(self.config, _MAY_CHANGE)
        # Completing a config imports the classes that it names, so the stored one must name no others than this.
        if stored != present and _class_paths(stored) <= _class_paths(present):
            stored = _without(self._with_defaults(stored), _MAY_CHANGE)
        return differences(_without(stored, _PLACES_OF_DATA), _without(present, _PLACES_OF_DATA))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        Ranks.of(trainer).on_writer(self._claim)

    def _claim(self) -> None:
        self._lock.enter_context(exclusive(self.folder))
        self.holds_this_run()  # another run may have got there between the first look and the lock

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.has_trained = True
        Ranks.of(trainer).on_writer(self._record)
        for writer in writers(trainer):
            describe_run(writer, self.config, trainer.global_step)

    def _record(self) -> None:
        for name in (RECORD, "config.yaml"):
            write_text(self.folder / name, yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))
        if self._code:
            write_json(self.folder / "code.json", self._code)
        else:
            (self.folder / "code.json").unlink(missing_ok=True)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._lock.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._lock.close()


def _without(config: Config, patterns: list[str], prefix: str = "") -> Config:
    """The config without the dotted keys that match a pattern."""
    fixed = {}
    for key, value in config.items():
        if not any(fnmatch(f"{prefix}{key}", pattern) for pattern in patterns):
            fixed[key] = _without(value, patterns, f"{prefix}{key}.") if isinstance(value, dict) else value
    return fixed


def _class_paths(config: Any) -> set[str]:
    """Every class that a config names, at any depth."""
    paths = set()
    if isinstance(config, dict):
        paths = _class_paths(list(config.values()))
        if "class_path" in config:
            paths.add(config["class_path"])
    elif isinstance(config, list):
        for item in config:
            paths |= _class_paths(item)
    return paths
