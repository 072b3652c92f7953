"""One config and one process to a run folder."""

from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, LightningModule, Trainer

from diffprobe.callbacks.evaluation import ranks_of, writers
from diffprobe.configs import read_config
from diffprobe.denoisers.checkpoint import LAST
from diffprobe.errors import InputError
from diffprobe.figures.dashboard import describe_run
from diffprobe.files import differences, exclusive, write_text

# The budget, the hardware and the bookkeeping may change when a run is resumed.
_TRAINER = (
    "max_* min_* devices num_nodes accelerator strategy* plugins* accumulate_grad_batches default_root_dir "
    "logger* log_every_n_steps enable_* profiler* benchmark"
)
_FREE = [
    *(f"trainer.{key}" for key in _TRAINER.split()),
    "max_samples",
    "ckpt_path",
    "checkpoint*",
    "data.init_args.root",
]


def resumes(folder: Path, config: dict[str, Any]) -> bool:
    """Whether `folder` holds a checkpoint of this run. Another run's, or a sweep's results, are an error."""
    if not ((folder / LAST).exists() or (folder / "results.csv").exists()):
        return False
    if not (folder / "config.yaml").exists():
        raise InputError(f"{folder} holds results without a config.yaml; choose another trainer.default_root_dir")
    changes = differences(read_config(str(folder / "config.yaml")), config)
    changes = [change for change in changes if not any(fnmatch(change.split()[0], key) for key in _FREE)]
    if changes:
        shown = "; ".join(change[:150] for change in changes[:4])
        raise InputError(f"{folder} holds a different run ({shown}); choose another trainer.default_root_dir")
    return (folder / LAST).exists()


class RunFolder(Callback):
    """Locks the folder, and records the config once the run has passed every check."""

    checks_config = True

    def __init__(self, config: dict[str, Any]) -> None:
        self.config, self.lock = config, ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        def claim() -> None:
            self.lock.enter_context(exclusive(Path(trainer.default_root_dir)))
            resumes(Path(trainer.default_root_dir), self.config)

        ranks_of(trainer).once(claim)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        text = yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)
        ranks_of(trainer).once(lambda: write_text(Path(trainer.default_root_dir, "config.yaml"), text))
        for writer in writers(trainer):
            describe_run(writer, self.config, trainer.global_step)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.lock.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.lock.close()
