"""What every DataModule shares."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from diffprobe.datamodules.batches import EvaluationBatches, PrefetchedBatches, Shard, TrainingBatches
from diffprobe.datasets import DataSpec
from diffprobe.datasets.specs import NAMED
from diffprobe.datasets.splits import DataSplits
from diffprobe.datasets.training_samples import PlainSamples
from diffprobe.errors import InputError, checks_keywords, require_positive
from diffprobe.randomness import run_seed
from diffprobe.transfer import sent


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

    @checks_keywords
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
        self.batch_size = batch_size
        self.epoch_size = epoch_size
        if probe_data not in NAMED:
            probe_data = absolute(probe_data)
        self.spec = DataSpec("", {}, resolution, subset_size, subset_seed, flip, probe_data)

    def use(self, kind: str, **arguments: Any) -> None:
        """Names a shipped reader and its arguments, which a checkpoint can then store."""
        self.spec = replace(self.spec, kind=kind, arguments=arguments)

    def read(self) -> DataSplits:
        raise InputError(f"{type(self).__name__} names no data; use a subclass, or override read()")

    @cached_property
    def splits(self) -> DataSplits:
        return self.spec.open() if self.spec.kind else self.spec.arrange(self.read())

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if device.type == "cpu":
            return batch
        return tuple(sent(part, device) for part in batch)

    def train_dataloader(self) -> TrainingBatches:
        trainer = self.trainer
        if trainer is None:
            raise InputError("training batches follow a Trainer's step; pass this DataModule to Trainer.fit")
        shard = self._shard()
        if self.batch_size % shard.parts:
            raise InputError(
                f"batch_size {self.batch_size} does not divide among {shard.world} devices and {shard.accumulation} "
                "accumulation steps"
            )
        seen = self.splits.seen
        whole_size = len(seen) if self.spec.subset_size is None else len(seen.storage)
        steps = math.ceil((self.epoch_size or whole_size) / self.batch_size)
        # A module that works in latents has them made once, and not at every step.
        prepare = getattr(trainer.lightning_module, "training_samples", None)
        samples = prepare(seen, self.splits.mirrored) if prepare else PlainSamples(seen)
        kind = PrefetchedBatches if trainer.strategy.root_device.type == "cuda" else TrainingBatches
        return kind(
            seen, samples, self.batch_size, steps, self.splits.mirrored, run_seed(), lambda: trainer.global_step, shard
        )

    def test_dataloader(self) -> EvaluationBatches:
        if not len(self.splits.test):
            raise InputError(f"{self.splits.name} has no test split; add a test folder, or set probe_data")
        return EvaluationBatches(self.splits.test, self.batch_size, self._shard())

    def val_dataloader(self) -> EvaluationBatches | list[EvaluationBatches]:
        """Empty during `fit`, so that nothing monitored there has seen the test split."""
        if self.trainer and self.trainer.state.fn == "fit":
            return []
        return self.test_dataloader()

    def predict_dataloader(self) -> EvaluationBatches:
        return self.test_dataloader()

    def _shard(self) -> Shard:
        if self.trainer is None:
            return Shard()
        return Shard(self.trainer.global_rank, self.trainer.world_size, self.trainer.accumulate_grad_batches)
