"""An image encoder from timm or transformers, behind its own preprocessing."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.encoders.discovery import discover
from diffprobe.encoders.network import NetworkEncoder
from diffprobe.encoders.taps import Recorder


@dataclass(frozen=True)
class Preprocessing:
    """How a network wants its images. The whole image is scaled, so that it sees what a denoiser sees.

    Attributes:
        size: The height and width.
        interpolation: bicubic or bilinear.
        black: The three values that a black pixel gets.
        primaries: What full red, green and blue each add to those.
    """

    size: tuple[int, int]
    interpolation: str
    black: list[float]
    primaries: list[list[float]]

    def __call__(self, images: Tensor) -> Tensor:
        """(B, 1 or 3, H, W) in [-1, 1] -> (B, 3, *size)."""
        colours = (images.expand(-1, 3, -1, -1) + 1) / 2
        if colours.shape[2:] != self.size:
            colours = F.interpolate(colours, self.size, mode=self.interpolation, antialias=True).clamp(0, 1)
        with torch.autocast(colours.device.type, enabled=False):
            mixed = colours.movedim(1, -1) @ colours.new_tensor(self.primaries) + colours.new_tensor(self.black)
        return mixed.movedim(-1, 1)


class PretrainedEncoder(NetworkEncoder):
    """It takes images of any size. Its `bottleneck` is its last map or tokens, which is what people probe.

    `call(network, pixels)` runs the network up to there.
    """

    def __init__(self, network: nn.Module, call: Callable[[Any, Tensor], object], preprocessing: Preprocessing) -> None:
        shape = (3, *preprocessing.size)
        super().__init__(network, shape, discover(network, lambda x: call(network, x), shape, None, None, None))
        self.call = call
        self.preprocessing = preprocessing
        self.layers = [layer for layer in self.layers if self._is_worth_reading(layer)]
        self.bottleneck = self.layers[-1]

    def _is_worth_reading(self, layer: str) -> bool:
        """Poolers and heads are left out, since a checkpoint often lacks their weights."""
        has_weights = next(self.network.get_submodule(layer).parameters(), None) is not None
        return has_weights and layer in self.layouts and not self.layouts[layer].is_vector

    def observe(self, x: Tensor, recorder: Recorder) -> None:
        pixels = self.preprocessing(x)
        with recorder.watching(self.network):
            self.call(self.network, pixels)

    def sized_for(self, shape: Sequence[int]) -> "PretrainedEncoder":
        if len(shape) != 3 or shape[0] not in (1, 3):
            return self
        resized = copy.copy(self)
        resized.shape = tuple(shape)
        return resized
