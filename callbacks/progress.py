"""The training loss: in the loggers, and on one bar for the whole run."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from torch import Tensor

from diffprobe.callbacks.trainer_state import ends_step, ends_training
from diffprobe.progress import progress_bar


class TrainingLoss(Callback):
    """Logs `train_loss`, the mean over ranks and over the steps since the last entry.

    Lightning's `self.log` costs more per step than a small network does.
    """

    def __init__(self) -> None:
        super().__init__()
        self.losses: list[Tensor] = []

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.losses.append(outputs["loss"])
        if not ends_step(trainer, batch_idx):
            return
        period = trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if trainer.global_step % period == 0 or ends_training(trainer):
            self.log_mean_loss(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """A monitor looks now, and must not find the value of an earlier epoch, or none."""
        if self.losses:
            trainer.callback_metrics["train_loss"] = self._mean_loss(trainer)

    def log_mean_loss(self, trainer: Trainer) -> None:
        loss = self._mean_loss(trainer)
        self.losses.clear()
        trainer.callback_metrics["train_loss"] = loss
        trainer.progress_bar_metrics["train_loss"] = float(loss)
        for logger in trainer.loggers:
            logger.log_metrics({"train_loss": float(loss)}, trainer.global_step)

    def _mean_loss(self, trainer: Trainer) -> Tensor:
        # Lightning has divided each loss by the number of accumulation steps.
        return trainer.strategy.reduce(torch.stack(self.losses).mean() * trainer.accumulate_grad_batches)


class TrainingProgress(TrainingLoss, ProgressBar):
    """The same, with a bar that costs far less per step than Lightning's own."""

    def __init__(self, shown: bool = True) -> None:
        super().__init__()
        self.shown = shown

    def enable(self) -> None:
        self.shown = True

    def disable(self) -> None:
        self.shown = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        is_known = 0 < steps < math.inf
        self.bar = progress_bar(int(steps) if is_known else 0, "fit", "step", trainer.global_step, self.shown)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        super().on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
        if ends_step(trainer, batch_idx):
            self.bar.update()

    def log_mean_loss(self, trainer: Trainer) -> None:
        super().log_mean_loss(trainer)
        found = trainer.callback_metrics
        words = [f"loss {found['train_loss']:.4g}"]
        name = next((name for name in found if name.endswith("/best")), None)
        if name is not None:  # the probe's first metric, on the samples that choose
            words.append(f"{name.removesuffix('/best')} {found[name]:.3g}")
        self.bar.set_postfix_str(", ".join(words), refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
