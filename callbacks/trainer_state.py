"""What the callbacks ask of a Trainer."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.loggers import TensorBoardLogger

from diffprobe.workarounds.lightning_internals import averaged_module


def ends_step(trainer: Trainer, batch_idx: int) -> bool:
    """Whether the optimiser stepped on this batch."""
    return (batch_idx + 1) % trainer.accumulate_grad_batches == 0 or trainer.is_last_batch


def ends_training(trainer: Trainer) -> bool:
    is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
    return trainer.global_step == trainer.max_steps or (is_last_epoch and trainer.is_last_batch)


def is_fitting(trainer: Trainer) -> bool:
    return trainer.state.fn == "fit"


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]


def averagers_of(trainer: Trainer) -> list[Callback]:
    """The callbacks that replace the module's weights with an average when training ends."""
    return [each for each in callbacks_of(trainer) if isinstance(each, WeightAveraging | StochasticWeightAveraging)]


def evaluated_module(trainer: Trainer) -> LightningModule:
    """The module with the weights that training would leave if it ended now."""
    if is_fitting(trainer):
        for averager in averagers_of(trainer):
            if (average := averaged_module(averager)) is not None:
                return average
    return trainer.lightning_module


def writers(trainer: Trainer) -> list[Any]:
    """TensorBoard's writers, on the rank that writes."""
    if not trainer.is_global_zero:
        return []
    return [logger.experiment for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]


def results_folder(trainer: Trainer) -> Path:
    """The run folder during `fit`; `validate` and `test` each have a folder of their own inside it."""
    stage = trainer.state.fn
    if stage is None or is_fitting(trainer):
        return Path(trainer.default_root_dir)
    return Path(trainer.default_root_dir, stage.value)
