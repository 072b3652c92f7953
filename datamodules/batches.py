"""Loaders whose batches are a function of the seed and the step, so a resumed run sees what it would have."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.training_samples import TrainingSamples
from diffprobe.randomness import stream


@dataclass(frozen=True)
class Shard:
    """A step's batch is cut into `world` times `accumulation` parts, of which this `rank` gets its own in turn."""

    rank: int = 0
    world: int = 1
    accumulation: int = 1

    @property
    def parts(self) -> int:
        return self.world * self.accumulation

    def rows(self, batch_size: int, batch_idx: int) -> slice:
        """This rank's rows of the step's batch, at the loader's `batch_idx`."""
        part = batch_idx % self.accumulation * self.world + self.rank
        return slice(part * batch_size // self.parts, (part + 1) * batch_size // self.parts)


class TrainingBatches:
    """Yields (x, labels). The steps walk through one shuffle of the split after another, never a short batch."""

    def __init__(
        self,
        split: Split,
        samples: TrainingSamples,
        batch_size: int,
        steps_per_epoch: int,
        flip: bool,
        seed: int,
        current_step: Callable[[], int],
        shard: Shard,
    ) -> None:
        self.split = split
        self.samples = samples
        self.batch_size = batch_size
        self.steps_per_epoch = steps_per_epoch
        self.flip = flip
        self.seed = seed
        self.current_step = current_step
        self.shard = shard

    def __len__(self) -> int:
        return self.steps_per_epoch * self.shard.accumulation

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for batch_idx in range(len(self)):
            yield self.batch(self.current_step(), self.shard.rows(self.batch_size, batch_idx))

    def batch(self, step: int, part: slice) -> tuple[Tensor, Tensor]:
        """The rows `part` of a step's batch."""
        offset = step * self.batch_size
        rows = self._shuffled_rows(offset + part.start, offset + part.stop)
        is_flipped = None
        if self.flip:
            is_flipped = torch.rand(self.batch_size, generator=stream(self.seed, "flip", step))[part] < 0.5
        return self.samples.read(rows, is_flipped), self.split.targets.index_select(0, rows)

    def _shuffled_rows(self, start: int, stop: int) -> Tensor:
        """A stretch of the endless sequence of shuffles."""
        size = len(self.split)
        pieces = []
        for number in range(start // size, (stop - 1) // size + 1):
            first = number * size
            pieces.append(_shuffle(size, self.seed, number)[max(start - first, 0) : stop - first])
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)


class PrefetchedBatches(TrainingBatches):
    """The same batches. Each is read in a thread while the GPU works on the one before."""

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        with ThreadPoolExecutor(1) as reader:
            expected = None
            for batch_idx in range(len(self)):
                step = self.current_step()
                wanted = step, self.shard.rows(self.batch_size, batch_idx)
                if wanted != expected:
                    reading = reader.submit(self.batch, *wanted)
                batch = reading.result()
                if (batch_idx + 1) % self.shard.accumulation == 0:
                    step += 1
                expected = step, self.shard.rows(self.batch_size, batch_idx + 1)
                reading = reader.submit(self.batch, *expected)
                yield batch


@lru_cache(maxsize=2)
def _shuffle(size: int, seed: int, number: int) -> Tensor:
    return torch.randperm(size, generator=stream(seed, "shuffle", number))


class EvaluationBatches:
    """Yields (x, labels, ids). Nothing is padded, so a rank's part of the last batch may be empty."""

    def __init__(self, split: Split, batch_size: int, shard: Shard) -> None:
        self.split = split
        self.batch_size = batch_size
        self.shard = shard

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for batch in torch.arange(len(self.split)).split(self.batch_size):
            rows = batch[self.shard.rank :: self.shard.world]
            yield self.split.samples(rows), self.split.targets[rows], self.split.index[rows]
