"""Work on many rows, in batches that the ranks share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from diffprobe.cache_files import scratch_array
from diffprobe.runtime.ranks import Ranks

_BATCHES_PER_EXCHANGE = 4

Advance = Callable[[int], object]
Batch = tuple[slice, list[Tensor]]


def no_progress(count: int) -> None:
    """For work that no progress bar counts."""


@dataclass(frozen=True)
class Batcher:
    """The batches are the same at any number of ranks, and so are the results."""

    ranks: Ranks
    size: int

    def each(
        self, count: int, compute: Callable[[slice], list[Tensor]], advance: Advance = no_progress
    ) -> Iterator[Batch]:
        """Each batch of rows in turn, with the arrays (B, ...) that `compute` gives for it, on the CPU."""
        batches = [slice(start, min(start + self.size, count)) for start in range(0, count, self.size)]
        group_size = 1 if self.ranks.world == 1 else _BATCHES_PER_EXCHANGE * self.ranks.world
        for start in range(0, len(batches), group_size):
            group = batches[start : start + group_size]
            results = self.ranks.distribute([partial(_on_cpu, compute, rows) for rows in group])
            for rows, arrays in zip(group, results, strict=True):
                yield rows, arrays
                advance(rows.stop - rows.start)

    def map(self, count: int, compute: Callable[[slice], list[Tensor]], advance: Advance = no_progress) -> list[Tensor]:
        return joined(self.each(count, compute, advance), count)

    def map_one(self, count: int, compute: Callable[[slice], Tensor], advance: Advance = no_progress) -> Tensor:
        """`map` for a single array."""
        return self.map(count, lambda rows: [compute(rows)], advance)[0]


def joined(batches: Iterable[Batch], count: int) -> list[Tensor]:
    """Each of the batches' arrays as one, float32 (count, ...)."""
    wholes: list[Tensor] = []
    for rows, arrays in batches:
        if not wholes:
            wholes = [torch.from_numpy(scratch_array((count, *array.shape[1:]), np.float32)) for array in arrays]
        for whole, array in zip(wholes, arrays, strict=True):
            whole[rows] = array
    return wholes


def _on_cpu(compute: Callable[[slice], list[Tensor]], rows: slice) -> list[Tensor]:
    return [array.cpu() for array in compute(rows)]
