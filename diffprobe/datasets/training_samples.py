"""What a denoiser trains on, read by row and mirrored where asked."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from diffprobe.datasets.splits import Split


class TrainingSamples(Protocol):
    def read(self, rows: Tensor, is_flipped: Tensor | None) -> Tensor:
        """float32 (B, ...) for the rows (B,) of the training split."""


@dataclass(frozen=True)
class PlainSamples:
    split: Split

    def read(self, rows: Tensor, is_flipped: Tensor | None) -> Tensor:
        x = self.split.samples(rows)
        return x if is_flipped is None else _either(is_flipped, x.flip(-1), x)


@dataclass(frozen=True)
class EncodedSamples:
    """The latents of the images, and of their mirror images, which are not the mirrored latents."""

    latents: Tensor
    of_mirrored: Tensor | None = None

    def read(self, rows: Tensor, is_flipped: Tensor | None) -> Tensor:
        x = self.latents.index_select(0, rows)
        if is_flipped is None or self.of_mirrored is None:
            return x
        return _either(is_flipped, self.of_mirrored.index_select(0, rows), x)


def _either(is_flipped: Tensor, flipped: Tensor, plain: Tensor) -> Tensor:
    return torch.where(is_flipped[:, None, None, None], flipped, plain)
