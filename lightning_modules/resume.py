"""Where a resumed Trainer stands."""

from typing import Any


def align_progress(checkpoint: dict[str, Any], steps_per_epoch: int | None, accumulation: int) -> None:
    """Rewrites Lightning's loop counters from the step alone.

    They otherwise depend on the hook that saved, and a run that ended inside an epoch would skip its rest.
    """
    if not steps_per_epoch or "loops" not in checkpoint:
        return
    step, loop = checkpoint["global_step"], checkpoint["loops"]["fit_loop"]
    checkpoint["epoch"], within = divmod(step, steps_per_epoch)

    def counters(total: int, current: int) -> dict[str, dict[str, int]]:
        stages = ("ready", "started", "processed", "completed")
        return {"total": dict.fromkeys(stages, total), "current": dict.fromkeys(stages, current)}

    loop["epoch_progress"] = counters(checkpoint["epoch"], checkpoint["epoch"])
    for counts in loop["epoch_progress"].values():
        counts["ready"] += 1  # the epoch is open, or Lightning would start it again from its first batch
    loop["epoch_loop.batch_progress"] = counters(step * accumulation, within * accumulation) | {"is_last_batch": False}
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step
