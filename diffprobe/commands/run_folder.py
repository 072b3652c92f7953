"""One config and one process to a run folder."""

from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, LightningModule, Trainer

from diffprobe.callbacks.dashboard import describe_run
from diffprobe.callbacks.trainer_state import ranks_of, writers
from diffprobe.configs import read_config
from diffprobe.denoisers.checkpoint import LAST
from diffprobe.errors import InputError
from diffprobe.files import Difference, differences, exclusive, write_text

# The budget, the hardware and the bookkeeping may change when a run is resumed.
_MAY_CHANGE = [
    "max_samples",
    "ckpt_path",
    "checkpoint*",
    "data.init_args.root",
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

Config = dict[str, Any]


class RunFolder(Callback):
    """Locks the folder, and records the config once the run has passed every check.

    `with_defaults` completes a stored config, which lacks the options that later releases have added.
    """

    def __init__(self, folder: Path, config: Config, with_defaults: Callable[[Config], Config]) -> None:
        self.folder = folder
        self.config = config
        self._with_defaults = with_defaults
        self._lock = ExitStack()

    def stored_config(self) -> Config:
        return read_config(str(self.folder / "config.yaml"))

    def holds_this_run(self) -> bool:
        """Whether it has a checkpoint of this run. Another run's, or a sweep's results, are an error."""
        if not ((self.folder / LAST).exists() or (self.folder / "results.csv").exists()):
            return False
        advice = "choose another trainer.default_root_dir"
        if not (self.folder / "config.yaml").exists():
            raise InputError(f"{self.folder} holds results without a config.yaml; {advice}")
        changes = self._forbidden_changes()
        if changes:
            shown = "; ".join(str(change)[:150] for change in changes[:4])
            raise InputError(f"{self.folder} holds a different run ({shown}); {advice}")
        return (self.folder / LAST).exists()

    def _forbidden_changes(self) -> list[Difference]:
        stored = _fixed_part(self.stored_config())
        present = _fixed_part(self.config)
        # Completing a config imports the classes that it names, so the stored one must name no others than this.
        if stored != present and _class_paths(stored) <= _class_paths(present):
            stored = _fixed_part(self._with_defaults(stored))
        return differences(stored, present)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        ranks_of(trainer).on_writer(self._claim)

    def _claim(self) -> None:
        self._lock.enter_context(exclusive(self.folder))
        self.holds_this_run()  # another run may have got there between the first look and the lock

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        text = yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)
        ranks_of(trainer).on_writer(lambda: write_text(self.folder / "config.yaml", text))
        for writer in writers(trainer):
            describe_run(writer, self.config, trainer.global_step)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._lock.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._lock.close()


def _fixed_part(config: Config, prefix: str = "") -> Config:
    """The config without what may change."""
    fixed = {}
    for key, value in config.items():
        if not any(fnmatch(f"{prefix}{key}", pattern) for pattern in _MAY_CHANGE):
            fixed[key] = _fixed_part(value, f"{prefix}{key}.") if isinstance(value, dict) else value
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
