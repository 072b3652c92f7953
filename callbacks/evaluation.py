"""What the evaluating callbacks share: when they run, on what, and where their rows go."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping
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
from diffprobe.evaluation.results import Results, Row, as_table, read_manifest, write_manifest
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


class Periodic(Callback):
    """Calls `evaluate` on a schedule, at the end of training, and in `validate` and `test`.

    It sees a snapshot of the module's `denoiser`, and leaves the random number generators as they were.
    """

    def __init__(self, every_n_epochs: int, every_n_steps: int | None, data: Any, options: SweepOptions) -> None:
        require_positive(every_n_epochs=every_n_epochs, every_n_steps=every_n_steps)
        self.every_n_epochs, self.every_n_steps, self.data, self.options = (
            every_n_epochs,
            every_n_steps,
            data,
            options,
        )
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
            yield Setting(denoiser, self.splits, self.options, ranks_of(trainer), cache=None)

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


class Recorded(Periodic):
    """A callback whose sweep goes into the run's results.csv."""

    results: Results | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self.results = None

    def peers(self, trainer: Trainer) -> list["Recorded"]:
        return [callback for callback in trainer.callbacks if isinstance(callback, Recorded)]  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        results, name = self._shared_results(trainer), self.model_name
        checked = any(getattr(callback, "checks_config", False) for callback in trainer.callbacks)  # type: ignore[attr-defined]
        # Later rows come from steps that the checkpoint does not hold, which are about to be trained again.
        if results.drop_after(name, trainer.global_step) and trainer.global_step == 0 and not checked:
            raise InputError(f"{results.folder} holds results of an earlier {name}; choose another default_root_dir")
        for stopper in self._stoppers(trainer):  # they would look each epoch, evaluated or not
            stopper._should_skip_check = lambda trainer: True  # type: ignore[method-assign]

    def _stoppers(self, trainer: Trainer) -> list[EarlyStopping]:
        watching = trainer.early_stopping_callbacks
        return [s for s in watching if s.monitor.partition("/")[0].removesuffix("_noisy") in self.options.metrics]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        before = self.evaluated_step
        super().on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
        for stopper in self._stoppers(trainer) if self.evaluated_step != before else ():
            stopper._run_early_stopping_check(trainer)

    def _shared_results(self, trainer: Trainer) -> Results:
        first = self.peers(trainer)[0]
        if first.results is None:
            first.results = ranks_of(trainer).once(lambda: Results(results_folder(trainer)))
            if trainer.state.fn != "fit":
                first.results.rows.clear()
        return first.results

    def record(self, trainer: Trainer, setting: Setting) -> tuple[pd.DataFrame, Comparison]:
        """Runs the sweep unless the table has all of it, and returns the model's new rows."""
        results, comparison = self._shared_results(trainer), Comparison(setting)
        main = comparison.main
        if all(results.has(main.labels(cell)) for cell in main.cells):
            return as_table([]), comparison
        rows: list[Row] = [
            row for level in comparison.run(results.has, trainer.progress_bar_callback is not None) for row in level
        ]
        results.add(rows)
        setting.ranks.once(lambda: self._save(trainer, setting, results))
        return as_table(row for row in rows if row["model"] == setting.denoiser.provenance.name), comparison

    def _save(self, trainer: Trainer, setting: Setting, results: Results) -> None:
        folder = results_folder(trainer)
        counts = {f"{role}_samples": len(setting.splits[role]) for role in ("train", "test")}
        precision = "bf16" if setting.extractor.bf16 else "32"
        entry = asdict(setting.options) | counts | {"seed": setting.seed, "precision": precision}
        callbacks = read_manifest(folder).get("callbacks", {}) | {type(self).__name__: entry}
        content = {"callbacks": callbacks, "training_precision": trainer.precision}
        write_manifest(folder, content, setting.ranks.device, setting.ranks.world)
        results.save()
