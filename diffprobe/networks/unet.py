"""The classic DDPM UNet, DDPM++ and NCSN++: one layout, three sets of choices."""

import math
from collections.abc import Sequence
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
from diffprobe.networks.embeddings import Sinusoids

ROOT_HALF = math.sqrt(0.5)


class DDPMpp(nn.Module):
    """DDPM++ as in Karras et al. (2022). Layers are named like `enc.8x8_block3` and `dec.16x16_up`.

    Args:
        shape: Channels, height and width of one image.
        width: Base channels.
        multipliers: Channels of each level, in units of `width`. Each further level halves the resolution.
        blocks: Residual blocks in each encoder level; the decoder has one more.
        attention: Image heights at which blocks attend. The first middle block always does.
        dropout: Dropout before each block's last convolution.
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
        noise_size = width * (2 if self.fourier else 1)
        self.map_noise = Sinusoids(noise_size, self.fourier)
        self.map_layer0, self.map_layer1 = Dense(noise_size, 4 * width), Dense(4 * width, 4 * width)
        self._block = partial(Block, embedding=4 * width, dropout=dropout, scale=1 if self.classic else ROOT_HALF)

        levels = [
            (f"{shape[1] >> level}x{shape[2] >> level}", width * multiplier, shape[1] >> level in attention)
            for level, multiplier in enumerate(multipliers)
        ]
        self.enc, self.dec = nn.ModuleDict(), nn.ModuleDict()
        self._build_decoder(levels, self._build_encoder(levels, shape[0], width, blocks), shape[0], blocks)
        names = [f"{half}.{name}" for half in ("enc", "dec") for name in getattr(self, half)]
        self.layers = [name for name in names if "_aux_" not in name]
        self.bottleneck = f"enc.{levels[-1][0]}_block{blocks - 1}"

    def _resampler(self, channels: int, direction: Literal["up", "down"]) -> nn.Module:
        if self.classic:
            return PlainResample(channels, direction)
        return self._block(channels, channels, resample=Resample(direction, self.taps))

    def _build_encoder(self, levels: list[tuple[str, int, bool]], colours: int, width: int, blocks: int) -> list[int]:
        """Returns the channels of each skip connection."""
        self.enc[f"{levels[0][0]}_conv"] = ExactConv(colours, width, 3)
        skips, pyramid_channels = [width], colours
        for level, (size, channels, attends) in enumerate(levels):
            if level:
                self.enc[f"{size}_down"] = self._resampler(skips[-1], "down")
                skips.append(skips[-1])
                if self.pyramid:
                    self.enc[f"{size}_aux_residual"] = PyramidStep(pyramid_channels, skips[-1], self.taps)
                    pyramid_channels = skips[-1]
            for index in range(blocks):
                self.enc[f"{size}_block{index}"] = self._block(skips[-1], channels, attention=attends)
                skips.append(channels)
        return skips

    def _build_decoder(self, levels: list[tuple[str, int, bool]], skips: list[int], colours: int, blocks: int) -> None:
        current = skips[-1]
        for level, (size, channels, attends) in enumerate(reversed(levels)):
            if level:
                self.dec[f"{size}_up"] = self._resampler(current, "up")
            else:
                self.dec[f"{size}_in0"] = self._block(current, current, attention=True)
                self.dec[f"{size}_in1"] = self._block(current, current)
            for index in range(blocks + 1):
                attention = attends and (self.classic or index == blocks)
                self.dec[f"{size}_block{index}"] = self._block(current + skips.pop(), channels, attention=attention)
                current = channels
        self.dec[f"{size}_aux_norm"] = group_norm(current)
        self.dec[f"{size}_aux_conv"] = ExactConv(current, colours, 3, NEAR_ZERO)

    def forward(self, x: Tensor, c_noise: Tensor) -> Tensor:
        """x (B, C, H, W), and c_noise (B,) or (1,) -> (B, C, H, W)."""
        embedding = F.silu(self.map_layer1(F.silu(self.map_layer0(self.map_noise(c_noise)))))
        (_, stem), *encoder = self.enc.items()
        *decoder, (_, norm), (_, head) = self.dec.items()

        pyramid = x.contiguous(memory_format=torch.channels_last)
        h = stem(pyramid).to(embedding.dtype, memory_format=torch.channels_last)
        skips = [h]
        for name, block in encoder:
            if name.endswith("aux_residual"):
                h = skips[-1] = pyramid = (h + block(pyramid)) * ROOT_HALF
            else:
                h = block(h, embedding)
                skips.append(h)
        for name, block in decoder:
            h = block(torch.cat([h, skips.pop()], dim=1) if "_block" in name else h, embedding)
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
    ) -> None:
        super().__init__(shape, width, multipliers, blocks, attention, dropout)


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
