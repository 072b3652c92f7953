"""Checkpoints that a kill, a full disk or a diverging loss cannot take away."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from diffprobe.denoisers.checkpoint import LAST, read_checkpoint
from diffprobe.errors import InputError, RunError, require_positive
from diffprobe.files import atomic


def ends_step(trainer: Trainer, batch_idx: int) -> bool:
    """Whether the optimiser stepped on this batch."""
    return (batch_idx + 1) % trainer.accumulate_grad_batches == 0 or trainer.is_last_batch


def ends_training(trainer: Trainer) -> bool:
    last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
    return trainer.global_step == trainer.max_steps or (last_epoch and trainer.is_last_batch)


class AtomicIO(TorchCheckpointIO):
    """Writes beside the target and renames; reads weights and plain values only."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class SafeCheckpoint(Checkpoint):
    """Keeps checkpoints/last.ckpt current, saves on SIGTERM or Ctrl-C, and stops on a non-finite loss.

    Args:
        every_n_seconds: Save this often, but no more often than keeps saving to 2% of the time.
        every_n_steps: Save on these steps as well.
        keep_every_n_steps: Also keep checkpoints/step=N.ckpt for these steps.
    """

    def __init__(
        self, every_n_seconds: float = 10, every_n_steps: int | None = None, keep_every_n_steps: int | None = None
    ) -> None:
        require_positive(every_n_seconds=every_n_seconds, every_n_steps=every_n_steps)
        require_positive(keep_every_n_steps=keep_every_n_steps)
        self.seconds, self.steps, self.keep = every_n_seconds, every_n_steps, keep_every_n_steps
        self.signal, self.saved_step, self.due = 0, 0, float("inf")
        self.losses: list[Tensor] = []
        self.handlers: dict[int, Any] = {}
        self.training = self.stopped_early = False

    def state_dict(self) -> dict[str, Any]:
        return {"stopped_early": self.stopped_early}

    @classmethod
    def ended_early(cls, checkpoint: dict[str, Any]) -> bool:
        """Whether EarlyStopping finished the run, which its step does not show."""
        return bool(checkpoint["callbacks"].get(cls.__qualname__, {}).get("stopped_early"))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = AtomicIO()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last = Path(trainer.default_root_dir) / LAST
        if trainer.strategy.broadcast(trainer.global_step == 0 and last.exists()):
            raise InputError(f"{last} would be overwritten; resume with ckpt_path, or choose another default_root_dir")
        self.training, self.saved_step, self.due = True, trainer.global_step, time.monotonic() + self.seconds
        self.signal = signal.SIGTERM if trainer.received_sigterm else 0
        trainer._signal_connector.received_sigterm = False
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._note) for number in (signal.SIGTERM, signal.SIGINT)}

    def _note(self, number: int, frame: Any) -> None:
        if self.signal == number == signal.SIGINT:  # a second Ctrl-C does not wait for the step
            raise KeyboardInterrupt
        self.signal = number

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if "loss" in (outputs or {}):
            self.losses.append(outputs["loss"])
        if ends_step(trainer, batch_idx):
            self.poll(trainer, every=20)  # reading a loss waits for the device, so not on every step

    def poll(self, trainer: Trainer, save: bool = False, every: int = 1) -> None:
        """Between two steps, all ranks agree on whether to save and whether to stop."""
        if not self.training:
            return
        step = trainer.global_step
        keep = bool(self.keep and step % self.keep == 0)
        save = save or keep or bool(self.steps and step % self.steps == 0) or ends_training(trainer)
        late, finite = time.monotonic() > self.due, True
        if save or late or self.signal or len(self.losses) >= every:
            finite = not self.losses or bool(torch.stack(self.losses).isfinite().all())
            self.losses.clear()
        flags = [late, not finite, self.signal]
        if trainer.world_size > 1:
            shared = torch.tensor(flags, dtype=torch.int32, device=trainer.strategy.root_device)
            torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
            flags = shared.tolist()
        late, diverged, received = flags  # type: ignore[assignment]
        saving = (save or late or received) and step > self.saved_step
        weights = trainer.lightning_module.parameters() if saving else ()
        if diverged or not all(weight.isfinite().all() for weight in weights):
            kept = f"the checkpoint of step {self.saved_step} is kept" if self.saved_step else "nothing was saved"
            raise RunError(f"the loss or the weights are not finite by step {step}; {kept}. Try a lower lr")
        if saving:
            self._save(trainer, keep)
        if received:
            if trainer.is_global_zero:
                print(f"\nStopped at step {step} and saved. The same command resumes the run.")
            raise SystemExit(128 + received)

    def _save(self, trainer: Trainer, keep: bool = False) -> None:
        start, last = time.monotonic(), Path(trainer.default_root_dir) / LAST
        for path in [last.with_name(f"step={trainer.global_step}.ckpt")] * keep + [last]:
            trainer.save_checkpoint(path, weights_only=False)
        now = time.monotonic()
        self.saved_step, self.due = trainer.global_step, now + max(self.seconds, 50 * (now - start))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.poll(trainer, save=True)
        self.training = False
        if any(getattr(callback, "stopping_reason_message", None) for callback in trainer.early_stopping_callbacks):
            self.stopped_early = True
            self._save(trainer)
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
