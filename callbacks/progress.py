"""The training loss: in the loggers, and on one bar for the whole run."""

from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from torch import Tensor

from diffprobe.callbacks.checkpointing import ends_step, ends_training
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
        total = trainer.estimated_stepping_batches
        self.bar = progress_bar(
            int(total) if 0 < total < float("inf") else 0, "fit", "step", trainer.global_step, self.shown
        )

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.losses.append(outputs["loss"])
        if not ends_step(trainer, batch_idx):
            return
        step = trainer.global_step
        if step % (trainer.log_every_n_steps or 50) == 0 or ends_training(trainer):  # type: ignore[attr-defined]
            # Lightning divides each loss by the number of accumulation steps.
            mean = torch.stack(self.losses).mean() * trainer.accumulate_grad_batches
            loss = trainer.callback_metrics["train_loss"] = trainer.strategy.reduce(mean)
            self.losses.clear()
            self.bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
            for logger in trainer.loggers:
                logger.log_metrics({"train_loss": float(loss)}, step)
        self.bar.update()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
