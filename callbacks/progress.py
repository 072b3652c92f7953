"""The training loss: in the loggers, and on one bar for the whole run."""

import math
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from torch import Tensor

from diffprobe.callbacks.trainer_state import ends_step, ends_training
from diffprobe.progress import progress_bar


class TrainingProgress(ProgressBar):
    """Logs `train_loss`, the mean over ranks and over the steps since the last entry.

    Lightning's `self.log` and its own bars cost more per step than a small network does.
    """

    def __init__(self, shown: bool = True) -> None:
        super().__init__()
        self.shown = shown
        self.losses: list[Tensor] = []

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
        self.losses.append(outputs["loss"])
        if not ends_step(trainer, batch_idx):
            return
        period = trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if trainer.global_step % period == 0 or ends_training(trainer):
            self._log_mean_loss(trainer)
        self.bar.update()

    def _log_mean_loss(self, trainer: Trainer) -> None:
        # Lightning has divided each loss by the number of accumulation steps.
        loss = trainer.strategy.reduce(torch.stack(self.losses).mean() * trainer.accumulate_grad_batches)
        self.losses.clear()
        trainer.callback_metrics["train_loss"] = loss
        self.bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        for logger in trainer.loggers:
            logger.log_metrics({"train_loss": float(loss)}, trainer.global_step)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
