"""The exponential moving average of a network's weights."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


@dataclass(frozen=True)
class MovingAverage:
    """As in Karras et al. (2022): the `half_life` counts samples, and is at most `rampup` of those seen so far."""

    half_life: int
    rampup: float

    @torch.no_grad()
    def update(self, average: nn.Module, network: nn.Module, seen: int, batch_size: int) -> None:
        """After a step on `batch_size` samples, with `seen` before it. Buffers are copied."""
        half_life = max(min(self.half_life, self.rampup * seen), 1e-8)
        decay = 0.5 ** (batch_size / half_life)
        get_ema_multi_avg_fn(decay)(list(average.parameters()), list(network.parameters()), None)
        for kept, current in zip(average.buffers(), network.buffers(), strict=True):
            kept.copy_(current)
