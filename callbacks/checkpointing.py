"""Checkpoints that a kill, a full disk or a diverging loss cannot take away."""

import math
import signal
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from diffprobe.callbacks.trainer_state import ends_step, ends_training
from diffprobe.denoisers.checkpoint import LAST, read_checkpoint
from diffprobe.errors import InputError, RunError, checks_keywords, require_positive
from diffprobe.files import atomic
from diffprobe.workarounds.lightning_internals import take_over_sigterm

_LOSSES_READ_AT_ONCE = 20  # reading a loss waits for the device, so it is not done on every step
_STEPS_BETWEEN_AGREEMENTS = 10
_LARGEST_SHARE_OF_TIME = 0.02


class AtomicIO(TorchCheckpointIO):
    """Writes beside the target and renames; reads weights and plain values only."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class _Alarms(NamedTuple):
    """What one rank has seen, and all must act on. `signal` is 0 if none has come."""

    overdue: int
    diverged: int
    signal: int

    def of_all_ranks(self, trainer: Trainer) -> "_Alarms":
        if trainer.world_size == 1:
            return self
        shared = torch.tensor(self, dtype=torch.int32, device=trainer.strategy.root_device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return _Alarms(*shared.tolist())


class SafeCheckpoint(Checkpoint):
    """Keeps checkpoints/last.ckpt current, saves on SIGTERM or Ctrl-C, and stops on a non-finite loss.

    Args:
        every_n_seconds: Save this often, but no more often than keeps saving to 2% of the time.
        every_n_steps: Save on these steps as well.
        keep_every_n_steps: Also keep checkpoints/step=N.ckpt for these steps.
    """

    @checks_keywords
    def __init__(
        self, every_n_seconds: float = 10, every_n_steps: int | None = None, keep_every_n_steps: int | None = None
    ) -> None:
        require_positive(every_n_seconds=every_n_seconds, every_n_steps=every_n_steps)
        require_positive(keep_every_n_steps=keep_every_n_steps)
        self.every_n_seconds = every_n_seconds
        self.every_n_steps = every_n_steps
        self.keep_every_n_steps = keep_every_n_steps
        self._is_training = False
        self._stopped_early = False
        self._has_saved = False
        self._saved_step = 0
        self._next_save_time = math.inf
        self._signal = 0
        self._earlier_handlers: dict[int, Any] = {}
        self._unread_losses: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"stopped_early": self._stopped_early}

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
        for other in trainer.checkpoint_callbacks:
            if isinstance(other, ModelCheckpoint):  # its own `last` may hold weights only, or be a link
                other.CHECKPOINT_NAME_LAST = "last-of-ModelCheckpoint"
                if Path(other.dirpath or "", f"{other.filename}.ckpt").resolve() == last.resolve():
                    raise InputError(
                        f"ModelCheckpoint would overwrite {last}, which resumes the run; give it another filename"
                    )
        self._is_training = True
        self._saved_step = trainer.global_step
        self._next_save_time = time.monotonic() + self.every_n_seconds
        self._signal = signal.SIGTERM if take_over_sigterm(trainer) else 0
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                self._earlier_handlers[number] = signal.signal(number, self._note_signal)

    def _note_signal(self, number: int, frame: Any) -> None:
        if self._signal == number == signal.SIGINT:  # a second Ctrl-C does not wait for the step
            raise KeyboardInterrupt
        self._signal = number

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if outputs and "loss" in outputs:
            self._unread_losses.append(outputs["loss"])
        if ends_step(trainer, batch_idx) and (self._is_due(trainer) or _may_wait(trainer)):
            self.poll(trainer, unread_losses=_LOSSES_READ_AT_ONCE)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.poll(trainer, must_save=True)
        self._is_training = False
        if any(getattr(callback, "stopping_reason_message", None) for callback in trainer.early_stopping_callbacks):
            self._stopped_early = True
            self._save(trainer)
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def save_if_first(self, trainer: Trainer) -> None:
        """Results must not exist without a checkpoint, or a kill would leave a folder that cannot be resumed."""
        if not self._has_saved:
            self.poll(trainer, must_save=True)

    def poll(self, trainer: Trainer, must_save: bool = False, unread_losses: int = 1) -> None:
        """Between two steps, all ranks agree on whether to save and whether to stop.

        The losses are read before any save, and otherwise once `unread_losses` of them have gathered.
        """
        if not self._is_training:
            return
        step = trainer.global_step
        must_save = must_save or self._is_due(trainer)
        alarms = self._own_alarms(must_save, unread_losses).of_all_ranks(trainer)
        saves = bool(must_save or alarms.overdue or alarms.signal) and step > self._saved_step
        if alarms.diverged or (saves and not _has_finite_weights(trainer.lightning_module)):
            kept = f"the checkpoint of step {self._saved_step} is kept" if self._saved_step else "nothing was saved"
            raise RunError(f"the loss or the weights are not finite by step {step}; {kept}. Try a lower lr")
        if saves:
            self._save(trainer)
        if alarms.signal:
            if trainer.is_global_zero:
                print(f"\nStopped at step {step} and saved. The same command resumes the run.")
            raise SystemExit(128 + alarms.signal)

    def _is_due(self, trainer: Trainer) -> bool:
        step = trainer.global_step
        return _falls_on(step, self.every_n_steps) or _falls_on(step, self.keep_every_n_steps) or ends_training(trainer)

    def _own_alarms(self, must_save: bool, unread_losses: int) -> _Alarms:
        overdue = time.monotonic() > self._next_save_time
        diverged = False
        could_save = must_save or overdue or self._signal
        if self._unread_losses and (could_save or len(self._unread_losses) >= unread_losses):
            diverged = not torch.stack(self._unread_losses).isfinite().all()
            self._unread_losses.clear()
        return _Alarms(overdue, diverged, self._signal)

    def _save(self, trainer: Trainer) -> None:
        start = time.monotonic()
        step = trainer.global_step
        last = Path(trainer.default_root_dir) / LAST
        if _falls_on(step, self.keep_every_n_steps):
            trainer.save_checkpoint(last.with_name(f"step={step}.ckpt"), weights_only=False)
        trainer.save_checkpoint(last, weights_only=False)
        end = time.monotonic()
        self._has_saved = True
        self._saved_step = step
        self._next_save_time = end + max(self.every_n_seconds, (end - start) / _LARGEST_SHARE_OF_TIME)


def _may_wait(trainer: Trainer) -> bool:
    """GPUs agree through their own queues of work, so they are asked only now and then."""
    agrees_on_gpus = trainer.world_size > 1 and trainer.strategy.root_device.type == "cuda"
    return not agrees_on_gpus or _falls_on(trainer.global_step, _STEPS_BETWEEN_AGREEMENTS)


def _falls_on(step: int, period: int | None) -> bool:
    return period is not None and step % period == 0


def _has_finite_weights(module: LightningModule) -> bool:
    return all(weight.isfinite().all() for weight in module.parameters())
