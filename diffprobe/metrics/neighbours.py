"""The nearest of a bank of samples, in memory that does not grow with the bank."""

import torch
from torch import Tensor

from diffprobe.workarounds.products import inner_products

_BLOCK = 2**14
_RUN = 32


class RunningBest:
    """Each query's `count` best `values` so far, best first, and their `rows` in the bank: both (Q, count)."""

    def __init__(self, queries: Tensor, count: int, largest: bool) -> None:
        self.values = queries.new_empty(len(queries), 0)
        self.rows = self.values.long()
        self._count = count
        self._largest = largest

    def add(self, values: Tensor, rows: Tensor) -> None:
        """Further candidates, both (Q, M)."""
        values = torch.cat([self.values, values], 1)
        self.values, order = values.topk(min(self._count, values.shape[1]), largest=self._largest)
        self.rows = torch.cat([self.rows, rows], 1).gather(1, order)


def most_similar(queries: Tensor, bank: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For queries (Q, D): the `count` largest inner products with `bank` (N, D), and their rows, each (Q, count)."""
    best = RunningBest(queries, count, largest=True)
    for start in range(0, len(bank), _BLOCK):
        values, rows = _candidates(inner_products(bank[start : start + _BLOCK], queries), count)
        best.add(values, start + rows)
    return best.values, best.rows


def _candidates(products: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """From (N, Q): some of each query's products with their rows, (Q, M), among which are its `count` largest.

    Those lie in the `count` runs of rows whose maxima are the largest, and a maximum is far cheaper than a selection.
    """
    rows = torch.arange(len(products), device=products.device)
    if len(products) % _RUN or len(products) <= _RUN * count:
        return products.T, rows.expand(products.shape[1], -1)
    runs = products.unflatten(0, (-1, _RUN)).amax(1).T.topk(count, sorted=False).indices
    rows = rows.view(-1, _RUN)[runs].flatten(1)
    return products.T.gather(1, rows), rows
