"""Lightning's private state, each piece touched to prevent a wrong result. This is why its version is pinned."""

from typing import Any

_STAGES = ("ready", "started", "processed", "completed")


def take_over_sigterm(trainer: Any) -> bool:
    """Whether Lightning has noted a SIGTERM, which it then forgets. It would exit with 0 and save nothing.

    Its ranks also stop asking each other, for which they wait for their GPUs on every step.
    """
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None
    received = trainer.received_sigterm
    trainer._signal_connector.received_sigterm = False
    return received


def silence(watcher: Any) -> None:
    """EarlyStopping and ModelCheckpoint look after every epoch, also at a value that was measured on other weights."""
    if hasattr(watcher, "_run_early_stopping_check"):
        watcher._should_skip_check = lambda trainer: True
    else:
        watcher._save_topk_checkpoint = lambda trainer, candidates: None


def look_now(watcher: Any, trainer: Any) -> None:
    """Lets a silenced EarlyStopping or ModelCheckpoint do its work."""
    if hasattr(watcher, "_run_early_stopping_check"):
        watcher._run_early_stopping_check(trainer)
    else:
        candidates = watcher._monitor_candidates(trainer)
        type(watcher)._save_topk_checkpoint(watcher, trainer, candidates)
        watcher._save_last_checkpoint(trainer, candidates)


def averaged_module(averager: Any) -> Any:
    """A WeightAveraging callback's copy of the module, once it has averaged anything. Otherwise None."""
    average = averager._average_model
    return average.module if getattr(average, "n_averaged", 0) > 0 else None


def align_progress(checkpoint: dict[str, Any], steps_per_epoch: int | None, accumulation: int) -> None:
    """Rewrites a checkpoint's loop counters from its step alone.

    They otherwise depend on the hook that saved, and a run that ended inside an epoch would skip its rest.
    """
    if not steps_per_epoch or "loops" not in checkpoint:
        return
    step = checkpoint["global_step"]
    epoch, step_in_epoch = divmod(step, steps_per_epoch)
    epochs = _counters(epoch, epoch)
    for counts in epochs.values():
        counts["ready"] += 1  # the epoch is open, or Lightning would start it again from its first batch
    batches = _counters(step * accumulation, step_in_epoch * accumulation)

    checkpoint["epoch"] = epoch
    loop = checkpoint["loops"]["fit_loop"]
    loop["epoch_progress"] = epochs
    loop["epoch_loop.batch_progress"] = batches | {"is_last_batch": False}
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step


def _counters(total: int, current: int) -> dict[str, dict[str, int]]:
    return {"total": dict.fromkeys(_STAGES, total), "current": dict.fromkeys(_STAGES, current)}
