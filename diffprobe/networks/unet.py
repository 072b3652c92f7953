"""The classic DDPM UNet, DDPM++ and NCSN++: one layout, three sets of choices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.errors import InputError, require_positive, require_share
from diffprobe.networks.blocks import (
    NEAR_ZERO,
    Block,
    Dense,
    ExactConv,
    PlainResample,
    PyramidStep,
    Resample,
    group_norm,
)
from diffprobe.networks.embeddings import Sinusoids, class_embedding

ROOT_HALF = math.sqrt(0.5)


@dataclass(frozen=True)
class _Level:
    """One resolution of a UNet. Its `name` is like 8x8."""

    name: str
    channels: int
    attends: bool


class DDPMpp(nn.Module):
    """DDPM++ as in Karras et al. (2022). Layers are named like `enc.8x8_block3` and `dec.16x16_up`.

    Args:
        shape: Channels, height and width of one image.
        width: Base channels.
        multipliers: Channels of each level, in units of `width`. Each further level halves the resolution.
        blocks: Residual blocks in each encoder level; the decoder has one more.
        attention: Image heights at which blocks attend. The first middle block always does.
        dropout: Dropout before each block's last convolution.
        classes: Condition the network on this many classes. By default it is unconditional.
    """

    classic: ClassVar[bool] = False
    fourier: ClassVar[bool] = False
    pyramid: ClassVar[bool] = False
    taps: ClassVar[tuple[int, ...]] = (1, 1)

    def __init__(
        self,
        shape: tuple[int, ...],
        width: int = 128,
        multipliers: Sequence[int] = (2, 2, 2),
        blocks: int = 4,
        attention: Sequence[int] = (16,),
        dropout: float = 0.13,
        classes: int = 0,
    ) -> None:
        super().__init__()
        _check(shape, width, multipliers, blocks, dropout)
        self.arguments = {
            "width": width,
            "multipliers": list(multipliers),
            "blocks": blocks,
            "attention": list(attention),
            "dropout": dropout,
        }
        if classes:
            self.arguments["classes"] = classes
        self.condition_classes = classes

        noise_size = width * (2 if self.fourier else 1)
        self.map_noise = Sinusoids(noise_size, self.fourier)
        self.map_layer0 = Dense(noise_size, 4 * width)
        self.map_layer1 = Dense(4 * width, 4 * width)
        self._block = partial(Block, embedding=4 * width, dropout=dropout, scale=1 if self.classic else ROOT_HALF)

        levels = []
        for index, multiplier in enumerate(multipliers):
            rows = shape[1] // 2**index
            columns = shape[2] // 2**index
            levels.append(_Level(f"{rows}x{columns}", width * multiplier, rows in attention))
        self.enc = nn.ModuleDict()
        self.dec = nn.ModuleDict()
        skips = self._build_encoder(levels, shape[0], width, blocks)
        self._build_decoder(levels, skips, shape[0], blocks)
        self.map_class = class_embedding(classes, noise_size)

        names = [f"enc.{name}" for name in self.enc] + [f"dec.{name}" for name in self.dec]
        self.layers = [name for name in names if "_aux_" not in name]
        self.layouts = dict.fromkeys(self.layers, "BCHW")
        self.bottleneck = f"enc.{levels[-1].name}_block{blocks - 1}"

    def _resampler(self, channels: int, direction: Literal["up", "down"]) -> nn.Module:
        if self.classic:
            return PlainResample(channels, direction)
        return self._block(channels, channels, resample=Resample(direction, self.taps))

    def _build_encoder(self, levels: list[_Level], colours: int, width: int, blocks: int) -> list[int]:
        """Returns the channels of each skip connection."""
        self.enc[f"{levels[0].name}_conv"] = ExactConv(colours, width, 3)
        skips = [width]
        pyramid_channels = colours
        for level in levels:
            if level is not levels[0]:
                self.enc[f"{level.name}_down"] = self._resampler(skips[-1], "down")
                skips.append(skips[-1])
                if self.pyramid:
                    self.enc[f"{level.name}_aux_residual"] = PyramidStep(pyramid_channels, skips[-1], self.taps)
                    pyramid_channels = skips[-1]
            for index in range(blocks):
                self.enc[f"{level.name}_block{index}"] = self._block(skips[-1], level.channels, attention=level.attends)
                skips.append(level.channels)
        return skips

    def _build_decoder(self, levels: list[_Level], skips: list[int], colours: int, blocks: int) -> None:
        channels = skips[-1]
        for level in reversed(levels):
            if level is levels[-1]:
                self.dec[f"{level.name}_in0"] = self._block(channels, channels, attention=True)
                self.dec[f"{level.name}_in1"] = self._block(channels, channels)
            else:
                self.dec[f"{level.name}_up"] = self._resampler(channels, "up")
            for index in range(blocks + 1):
                attends = level.attends and (self.classic or index == blocks)
                block = self._block(channels + skips.pop(), level.channels, attention=attends)
                self.dec[f"{level.name}_block{index}"] = block
                channels = level.channels
        self.dec[f"{levels[0].name}_aux_norm"] = group_norm(channels)
        self.dec[f"{levels[0].name}_aux_conv"] = ExactConv(channels, colours, 3, NEAR_ZERO)

    def forward(self, x: Tensor, c_noise: Tensor, condition: Tensor | None = None) -> Tensor:
        """x (B, C, H, W), c_noise (B,) or (1,), and a conditional network's classes (B,) -> (B, C, H, W)."""
        embedding = self.map_noise(c_noise)
        if self.map_class is not None:
            embedding = embedding + self.map_class(condition)
        embedding = F.silu(self.map_layer1(F.silu(self.map_layer0(embedding))))
        return self._decode(self._encode(x, embedding), embedding)

    def _encode(self, x: Tensor, embedding: Tensor) -> list[Tensor]:
        """The skip connections. The last is the bottleneck's output."""
        (_, stem), *blocks = self.enc.items()
        pyramid = x.contiguous(memory_format=torch.channels_last)
        skips = [stem(pyramid).to(embedding.dtype, memory_format=torch.channels_last)]
        for name, block in blocks:
            if name.endswith("aux_residual"):
                pyramid = (skips[-1] + block(pyramid)) * ROOT_HALF
                skips[-1] = pyramid
            else:
                skips.append(block(skips[-1], embedding))
        return skips

    def _decode(self, skips: list[Tensor], embedding: Tensor) -> Tensor:
        *blocks, (_, norm), (_, head) = self.dec.items()
        h = skips[-1]
        for name, block in blocks:
            if "_block" in name:
                h = torch.cat([h, skips.pop()], dim=1)
            h = block(h, embedding)
        return head(F.silu(norm(h)))


class NCSNpp(DDPMpp):
    """NCSN++: DDPM++ with a Fourier noise embedding, a 1-3-3-1 resampling filter and an input pyramid."""

    fourier = True
    pyramid = True
    taps = (1, 3, 3, 1)


class DDPMUNet(DDPMpp):
    """The UNet of Ho et al. (2020): plain resampling, unscaled sums, attention in every block of a level."""

    classic = True

    def __init__(
        self,
        shape: tuple[int, ...],
        width: int = 128,
        multipliers: Sequence[int] = (1, 2, 3, 4),
        blocks: int = 2,
        attention: Sequence[int] = (8,),
        dropout: float = 0.15,
        classes: int = 0,
    ) -> None:
        super().__init__(shape, width, multipliers, blocks, attention, dropout, classes)


def _check(shape: tuple[int, ...], width: int, multipliers: Sequence[int], blocks: int, dropout: float) -> None:
    require_positive(width=width, blocks=blocks, multipliers=min(multipliers, default=0))
    require_share(dropout=dropout)
    if width % 2:
        raise InputError(f"a UNet's width must be even, not {width}")
    if len(shape) != 3:
        raise InputError(f"a UNet needs images, but the samples have shape {tuple(shape)}; use the MLP")
    factor = 2 ** (len(multipliers) - 1)
    if shape[1] % factor or shape[2] % factor:
        raise InputError(
            f"a UNet with {len(multipliers)} levels needs sides divisible by {factor}, not {shape[1]}x{shape[2]}"
        )
