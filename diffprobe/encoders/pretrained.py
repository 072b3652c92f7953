"""An image encoder from timm or transformers, behind its own preprocessing."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.encoders.base import Encoder
from diffprobe.encoders.discovery import discover
from diffprobe.encoders.network import NetworkEncoder
from diffprobe.encoders.taps import Recorder
from diffprobe.errors import reading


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

    scales_its_input = True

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

    def at_resolution(self, resolution: int | Sequence[int]) -> Encoder:
        """Small images are still enlarged to its own size. Larger ones keep theirs, to the nearest whole patch."""
        shape = self._shape_at(resolution)
        _, height, width = shape
        if height * width <= math.prod(self.preprocessing.size):
            return self.sized_for(shape)
        stride = self._stride()
        size = (max(1, round(height / stride)) * stride, max(1, round(width / stride)) * stride)
        network: Any = copy.deepcopy(self.network)
        with reading(f"{self.provenance.name} at {size[0]} x {size[1]}"):
            if hasattr(network, "set_input_size"):  # timm's transformers are built for one size
                network.set_input_size(img_size=size)
            model = PretrainedEncoder(network, self.call, replace(self.preprocessing, size=size))
        model.provenance = self.provenance
        model.recipe = [self.recipe, size]
        model.resolution = size
        return model.eval().sized_for(shape)

    def _stride(self) -> int:
        """How many pixels of the network's input a position of its last map spans."""
        (tap,) = self.map_taps(["bottleneck"])
        rows = tap.layout.positions(torch.empty(self.layer_shapes()[tap.layer])).shape[2]
        return self.preprocessing.size[0] // rows
