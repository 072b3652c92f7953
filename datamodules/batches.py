"""Loaders whose batches are a function of the seed and the step, so a resumed run sees what it would have."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor

from diffprobe.evaluation.data import Split
from diffprobe.randomness import share, stream


class TrainingBatches:
    """Yields (x, labels). The steps walk through one shuffle of the split after another, never a short batch.

    A step's batch is cut into `world` times `accumulation` parts, of which this rank gets its own in turn.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        steps: int,
        flip: bool,
        seed: int,
        step: Callable[[], int],
        rank: int = 0,
        world: int = 1,
        accumulation: int = 1,
    ) -> None:
        self.split, self.batch_size, self.steps, self.flip, self.seed = split, batch_size, steps, flip, seed
        self.step, self.rank, self.world, self.accumulation = step, rank, world, accumulation

    def __len__(self) -> int:
        return self.steps * self.accumulation

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for index in range(len(self)):
            part = index % self.accumulation * self.world + self.rank
            yield self.batch(self.step(), share(self.batch_size, part, self.world * self.accumulation))

    def batch(self, step: int, part: slice) -> tuple[Tensor, Tensor]:
        size, start = len(self.split), step * self.batch_size + part.start
        stop = start + part.stop - part.start
        passes = range(start // size, (stop - 1) // size + 1)
        pieces = [_shuffle(size, self.seed, n)[max(start - n * size, 0) : stop - n * size] for n in passes]
        rows = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
        x = self.split.samples(rows)
        if self.flip:
            flipped = torch.rand(self.batch_size, generator=stream(self.seed, "flip", step))[part] < 0.5
            x = torch.where(flipped[:, None, None, None], x.flip(-1), x)
        return x, self.split.targets.index_select(0, rows)


@lru_cache(maxsize=2)
def _shuffle(size: int, seed: int, number: int) -> Tensor:
    return torch.randperm(size, generator=stream(seed, "shuffle", number))


class EvaluationBatches:
    """Yields (x, labels, ids). Nothing is padded, so a rank's part of the last batch may be empty."""

    def __init__(self, split: Split, batch_size: int, rank: int = 0, world: int = 1) -> None:
        self.split, self.batch_size, self.rank, self.world = split, batch_size, rank, world

    def __len__(self) -> int:
        return -(-len(self.split) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for batch in torch.arange(len(self.split)).split(self.batch_size):
            rows = batch[self.rank :: self.world]
            yield self.split.samples(rows), self.split.targets[rows], self.split.index[rows]
