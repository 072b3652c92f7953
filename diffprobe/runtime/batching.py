"""Work on many rows, in batches that the ranks share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from diffprobe.cache_files import scratch_array
from diffprobe.errors import RunError
from diffprobe.runtime.ranks import Ranks

_BATCHES_PER_EXCHANGE = 4
_BATCHES_PER_WAIT = 16
_MOST_BYTES_HELD = 2**28

Advance = Callable[[int], object]
Batch = tuple[slice, list[Tensor]]
Compute = Callable[[slice], list[Tensor]]


def no_progress(count: int) -> None:
    """For work that no progress bar counts."""


@dataclass
class Halving:
    """Does a batch in pieces once it has exhausted a GPU's memory. `most_rows` is the largest that may still fit."""

    most_rows: int | None = None

    def __call__(self, compute: Compute, rows: slice) -> list[Tensor]:
        count = rows.stop - rows.start
        if self.most_rows is None or count <= self.most_rows:
            try:
                return compute(rows)
            except torch.OutOfMemoryError as error:
                if count == 1:
                    raise RunError("even one sample at a time does not fit in the GPU's free memory") from error
            self.most_rows = (count + 1) // 2
        middle = rows.start + (count + 1) // 2
        halves = [self(compute, slice(rows.start, middle)), self(compute, slice(middle, rows.stop))]
        return [torch.cat(parts) for parts in zip(*halves, strict=True)]


@dataclass(frozen=True)
class Batcher:
    """The batches are the same at any number of ranks, and so are the results."""

    ranks: Ranks
    size: int
    _in_pieces: Halving = field(default_factory=Halving, init=False)

    def each(self, count: int, compute: Compute, advance: Advance = no_progress) -> Iterator[Batch]:
        """Each batch of rows in turn, with the arrays (B, ...) that `compute` gives for it, on the CPU."""
        size = min(self.ranks.gather(self.size))  # the ranks' cards may differ
        batches = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        world = self.ranks.world
        group_size = self._batches_in_a_row() * world
        for start in range(0, len(batches), group_size):
            group = batches[start : start + group_size]
            shares = self.ranks.distribute([partial(self._run, compute, group[rank::world]) for rank in range(world)])
            for number, rows in enumerate(group):
                yield rows, shares[number % world][number // world]
                advance(rows.stop - rows.start)

    def map_one(self, count: int, compute: Callable[[slice], Tensor], advance: Advance = no_progress) -> Tensor:
        """The single array that `compute` gives for each batch, `joined`."""
        (whole,) = joined(self.each(count, lambda rows: [compute(rows)], advance), count)
        return whole

    def _batches_in_a_row(self) -> int:
        """How many a rank does before it waits for its GPU or for the other ranks."""
        if self.ranks.device.type == "cuda":
            return _BATCHES_PER_WAIT
        return 1 if self.ranks.world == 1 else _BATCHES_PER_EXCHANGE

    def _run(self, compute: Compute, batches: Sequence[slice]) -> list[list[Tensor]]:
        """Each batch's arrays on the CPU. Fetching them waits for the device, so it is put off while they are small."""
        fetched = []
        held = []
        for rows in batches:
            held.append(self._in_pieces(compute, rows))
            if rows is batches[-1] or sum(array.nbytes for arrays in held for array in arrays) > _MOST_BYTES_HELD:
                fetched += [[array.cpu() for array in arrays] for arrays in held]
                held = []
        return fetched


def finite(batches: Iterable[Batch], message: str) -> Iterator[Batch]:
    """The same batches, up to one with a NaN or an infinite value, which raises."""
    for rows, arrays in batches:
        if not all(array.isfinite().all() for array in arrays):
            raise RunError(message)
        yield rows, arrays


def joined(batches: Iterable[Batch], count: int) -> list[Tensor]:
    """Each of the batches' arrays as one, float32 (count, ...)."""
    wholes: list[Tensor] = []
    for rows, arrays in batches:
        if not wholes:
            wholes = [torch.from_numpy(scratch_array((count, *array.shape[1:]), np.float32)) for array in arrays]
        for whole, array in zip(wholes, arrays, strict=True):
            whole[rows] = array
    return wholes
