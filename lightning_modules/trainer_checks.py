"""The Trainer's options and callbacks that these modules cannot honour. Each is refused before training."""

from typing import Any

from lightning.pytorch import callbacks, strategies

from diffprobe.errors import InputError
from diffprobe.runtime.devices import require_supported

_OWN_AVERAGE = "the network is built after it has copied the module; use model.ema_half_life"
_FIXED_BATCH = "batches, the budget and resuming all count on one batch size; set it in the config"
_REFUSED_CALLBACKS = {
    callbacks.WeightAveraging: _OWN_AVERAGE,
    callbacks.StochasticWeightAveraging: _OWN_AVERAGE,
    callbacks.BatchSizeFinder: _FIXED_BATCH,
    callbacks.GradientAccumulationScheduler: _FIXED_BATCH,
    callbacks.LearningRateFinder: "a resumed run could not know the rate that it found; set model.lr",
    callbacks.ModelPruning: "diffprobe.load could not open a pruned checkpoint",
    callbacks.BaseFinetuning: "the network has no backbone to freeze",
    callbacks.ThroughputMonitor: "it needs a function that a config cannot give; the progress bar shows the rate",
    callbacks.SpikeDetection: "a run that has it cannot be resumed; a non-finite loss stops any run",
}
_SHARDING = (strategies.FSDPStrategy, strategies.DeepSpeedStrategy, strategies.ModelParallelStrategy)


def check_trainer(trainer: Any) -> None:
    require_supported(trainer.strategy.root_device)
    if trainer.precision in ("bf16-true", "16-true", "64-true"):
        raise InputError(f"precision {trainer.precision} is not supported; use 32 or bf16-mixed")
    if isinstance(trainer.strategy, _SHARDING):
        raise InputError("the EMA, the probes and the checkpoints need the whole network on each device; use ddp")
    if trainer.state.fn != "fit":
        return
    for callback in trainer.callbacks:
        for kind, reason in _REFUSED_CALLBACKS.items():
            if isinstance(callback, kind):
                raise InputError(f"{type(callback).__name__} is not supported: {reason}")
    if trainer.overfit_batches:
        raise InputError("trainer.overfit_batches would not repeat any batch here; use data.subset_size")
    if trainer.limit_train_batches == 0:
        raise InputError("trainer.limit_train_batches is 0, so nothing would be trained")
    if trainer.val_check_interval != 1.0 or trainer.check_val_every_n_epoch != 1:
        raise InputError(
            "fit has no validation loop for val_check_interval or check_val_every_n_epoch to schedule; "
            "use probe.every_n_steps or probe.every_n_epochs"
        )


def check_whole_steps(trainer: Any) -> None:
    """Once the loader's length is known. Otherwise each epoch would end with a step on a part of a batch."""
    if trainer.num_training_batches % trainer.accumulate_grad_batches and not trainer.fast_dev_run:
        raise InputError("trainer.limit_train_batches must leave a multiple of accumulate_grad_batches")
