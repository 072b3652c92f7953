"""Dropout for a CPU. For speed: torch draws a whole random number for every value."""

import math

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Cuts each 64-bit random number into four decisions. For (B, C, H, W) maps."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        words = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()]
        channels_last = draws.view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        dropped = min(round(self.p * 2**16), 2**16 - 1)  # of the 2^16 values that a draw can take
        mask = channels_last.ge_(dropped - 2**15).to(x.dtype)
        return (x * mask).mul_(2**16 / (2**16 - dropped))
