"""When the evaluating callbacks run, and on what."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.seed import isolate_rng

from diffprobe.callbacks.checkpointing import SafeCheckpoint, ends_step, ends_training
from diffprobe.datasets import open_data
from diffprobe.denoisers import Denoiser
from diffprobe.errors import InputError, require_positive
from diffprobe.evaluation.baselines import Comparison
from diffprobe.evaluation.data import DataSplits
from diffprobe.evaluation.options import SweepOptions
from diffprobe.evaluation.ranks import Ranks
from diffprobe.evaluation.setting import Setting
from diffprobe.randomness import run_seed


def ranks_of(trainer: Trainer) -> Ranks:
    def pause() -> None:
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, SafeCheckpoint):
                callback.poll(trainer)

    return Ranks(trainer.strategy.root_device, trainer.global_rank, trainer.world_size, pause)


def writers(trainer: Trainer) -> list[Any]:
    """TensorBoard's writers, on the rank that writes."""
    return [log.experiment for log in trainer.loggers if isinstance(log, TensorBoardLogger) and trainer.is_global_zero]


def results_folder(trainer: Trainer) -> Path:
    stage = trainer.state.fn
    return Path(trainer.default_root_dir, "" if stage is None or stage == "fit" else stage.value)


def _capped(options: SweepOptions, data: DataSplits) -> SweepOptions:
    """A callback's sample counts only bound its cost, so one config serves smaller data too."""
    sizes = {"probe_size": len(data.train), "test_size": len(data.test)}
    beyond: dict[str, Any] = {name: None for name, size in sizes.items() if (getattr(options, name) or 0) > size}
    return replace(options, **beyond)


class Periodic(Callback):
    """Calls `evaluate` on a schedule, at the end of training, and in `validate` and `test`.

    It sees a snapshot of the module's `denoiser`, and leaves the random number generators as they were.
    """

    def __init__(self, every_n_epochs: int, every_n_steps: int | None, data: Any, options: SweepOptions) -> None:
        require_positive(every_n_epochs=every_n_epochs, every_n_steps=every_n_steps)
        self.every_n_epochs, self.every_n_steps = every_n_epochs, every_n_steps
        self.data, self.options = data, options
        self.evaluated_step: int | None = None
        self.splits: DataSplits | None = None
        self.training = False

    def evaluate(self, trainer: Trainer, setting: Setting) -> None:
        raise NotImplementedError

    def check(self, setting: Setting) -> None:
        """Raises before training for whatever would fail at the first evaluation."""
        Comparison(setting)

    def due(self, trainer: Trainer) -> bool:
        per_epoch = -(-trainer.num_training_batches // trainer.accumulate_grad_batches)
        if self.every_n_steps or trainer.num_training_batches < float("inf"):
            return trainer.global_step % (self.every_n_steps or self.every_n_epochs * per_epoch) == 0
        return trainer.is_last_batch and (trainer.current_epoch + 1) % self.every_n_epochs == 0

    @contextmanager
    def _setting(self, trainer: Trainer, module: LightningModule) -> Iterator[Setting]:
        with isolate_rng(include_cuda=False), torch.inference_mode(False), torch.no_grad():
            denoiser = getattr(module, "denoiser", None)
            if not isinstance(denoiser, Denoiser):
                raise InputError(f"{type(self).__name__} needs the module to have a `denoiser`; see diffprobe.wrap")
            denoiser, origin = copy.copy(denoiser), denoiser.provenance
            seed = run_seed() if origin.seed is None else origin.seed
            denoiser.provenance = replace(origin, step=trainer.global_step, seed=seed)
            source = getattr(trainer, "datamodule", None) if self.data is None else self.data
            self.splits = self.splits or open_data(source, denoiser)
            yield Setting(denoiser, self.splits, _capped(self.options, self.splits), ranks_of(trainer), cache=None)

    def _run(self, trainer: Trainer, module: LightningModule) -> None:
        if self.evaluated_step != trainer.global_step:
            with self._setting(trainer, module) as setting:
                self.evaluate(trainer, setting)
            self.evaluated_step = trainer.global_step

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.evaluated_step, self.splits, self.training = None, None, False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        with self._setting(trainer, pl_module) as setting:
            self.model_name = setting.denoiser.provenance.name
            self.check(setting)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.training = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.evaluated_step is None and trainer.global_step and self.due(trainer):
            self._run(trainer, pl_module)  # the run may have been stopped inside this step's evaluation

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if ends_step(trainer, batch_idx) and (self.due(trainer) or ends_training(trainer)):
            self._run(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._run(trainer, pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._run(trainer, pl_module)

    on_test_end = on_validation_end
