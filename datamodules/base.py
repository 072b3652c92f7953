"""What every DataModule shares."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from diffprobe.datamodules.batches import EvaluationBatches, TrainingBatches
from diffprobe.datasets import DataSpec
from diffprobe.datasets.catalog import NAMED
from diffprobe.errors import InputError, require_positive
from diffprobe.evaluation.data import DataSplits
from diffprobe.randomness import run_seed


def absolute(path: str | Path | None) -> str | None:
    """So that a checkpoint finds its data from any working folder."""
    return None if path is None else str(Path(path).expanduser().absolute())


class DataModule(LightningDataModule):
    """Batches for training, and the splits that callbacks evaluate on. A subclass of your own overrides `read`.

    Args:
        batch_size: Samples in an optimiser step. Devices and gradient accumulation divide it.
        resolution: The side of the images, or their height and width. By default their own.
        subset_size: Train on this many samples: class-balanced, and inside every larger subset.
        subset_seed: Chooses the subset, apart from the run's seed so that all runs share it.
        flip: Mirror half of the training images.
        epoch_size: Samples in an epoch. By default the whole training split's, also for a subset.
        probe_data: A name, folder or .npz that the callbacks probe on instead of this data.
    """

    def __init__(
        self,
        batch_size: int = 128,
        resolution: int | list[int] | None = None,
        subset_size: int | None = None,
        subset_seed: int = 0,
        flip: bool = True,
        epoch_size: int | None = None,
        probe_data: str | None = None,
    ) -> None:
        super().__init__()
        require_positive(batch_size=batch_size, epoch_size=epoch_size)
        self.batch_size, self.epoch_size = batch_size, epoch_size
        probe_data = probe_data if probe_data in NAMED else absolute(probe_data)
        self.spec = DataSpec("", {}, resolution, subset_size, subset_seed, flip, probe_data)

    def use(self, kind: str, **arguments: Any) -> None:
        self.spec = replace(self.spec, kind=kind, arguments=arguments)

    def read(self) -> DataSplits:
        raise InputError(f"{type(self).__name__} names no data; use a subclass, or override read()")

    @cached_property
    def splits(self) -> DataSplits:
        return self.spec.open() if self.spec.kind else self.spec.arrange(self.read())

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch if device.type == "cpu" else tuple(part.to(device, non_blocking=True) for part in batch)

    def train_dataloader(self) -> TrainingBatches:
        trainer, data = self.trainer, self.splits
        if trainer is None:
            raise InputError("training batches follow a Trainer's step; pass this DataModule to Trainer.fit")
        rank, world, accumulation = trainer.global_rank, trainer.world_size, trainer.accumulate_grad_batches
        if self.batch_size % (world * accumulation):
            raise InputError(
                f"batch_size {self.batch_size} does not divide among {world} devices and {accumulation} "
                "accumulation steps"
            )
        whole = len(data.seen) if self.spec.subset_size is None else len(data.seen.storage)
        steps = -(-(self.epoch_size or whole) // self.batch_size)
        place = rank, world, accumulation
        return TrainingBatches(
            data.seen, self.batch_size, steps, data.mirrored, run_seed(), lambda: trainer.global_step, *place
        )

    def test_dataloader(self) -> EvaluationBatches:
        if not len(self.splits.test):
            raise InputError(f"{self.splits.name} has no test split; add a test folder, or set probe_data")
        place = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        return EvaluationBatches(self.splits.test, self.batch_size, *place)

    def val_dataloader(self) -> EvaluationBatches | list[EvaluationBatches]:
        """Empty during `fit`, so that nothing monitored there has seen the test split."""
        return [] if self.trainer and self.trainer.state.fn == "fit" else self.test_dataloader()

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()
