"""What a request asks of the evaluator."""

import math
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer

from diffprobe.datasets.resizing import Resolution
from diffprobe.errors import require_count
from diffprobe.sweeps.feature_maps import PictureOptions
from diffprobe.sweeps.options import SweepOptions


@dataclass(frozen=True)
class Schedule:
    """Every so many epochs, unless optimiser steps are given."""

    every_n_epochs: int
    every_n_steps: int | None = None

    def __post_init__(self) -> None:
        require_count(every_n_epochs=self.every_n_epochs, every_n_steps=self.every_n_steps)

    def is_due(self, trainer: Trainer) -> bool:
        """At the end of an optimiser step."""
        if self.every_n_steps:
            return trainer.global_step % self.every_n_steps == 0
        if math.isinf(trainer.num_training_batches):  # the loader has no length
            return trainer.is_last_batch and (trainer.current_epoch + 1) % self.every_n_epochs == 0
        steps_per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        return trainer.global_step % (self.every_n_epochs * steps_per_epoch) == 0


@dataclass(frozen=True, eq=False)
class SweepTask:
    """Rows for the run's table. `data` is None for the DataModule's, and `name` is the task's in the manifest."""

    name: str
    schedule: Schedule
    data: Any
    options: SweepOptions
    resolution: Resolution = None


@dataclass(frozen=True, eq=False)
class SamplesTask:
    """A picture of `count` generated samples."""

    schedule: Schedule
    count: int
    sampler: str
    steps: int | None
    condition: Any


@dataclass(frozen=True, eq=False)
class MapsTask:
    """A picture of feature maps. `data` is None for the DataModule's."""

    schedule: Schedule
    data: Any
    options: PictureOptions
    resolution: Resolution


Task = SweepTask | SamplesTask | MapsTask
