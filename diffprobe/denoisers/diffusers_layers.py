"""The diffusers networks that are known, and their layers."""

import re
from collections.abc import Sequence
from typing import Any

from diffprobe.encoders import Layout
from diffprobe.encoders.discovery import Anatomy
from diffprobe.errors import InputError

FLUX = "FluxTransformer2DModel"
DIT = "DiTTransformer2DModel"
KINDS = ("UNet2DModel", "UNet2DConditionModel", DIT, "SD3Transformer2DModel", FLUX)
FLUX_PATCH = 2
_FLUX_SIDE = 128  # its config has no size; this is its pipeline's default

_UNET_LAYER = re.compile(r"(?P<half>down|up)_blocks\.(?P<block>\d+)\.(?P<kind>resnets|attentions)\.(?P<index>\d+)")
_TRANSFORMER_LAYER = re.compile(r"(single_)?transformer_blocks\.\d+")


def kind_of(network: Any) -> str:
    return type(network).__name__


def is_diffusers_network(network: Any) -> bool:
    return kind_of(network) in KINDS and type(network).__module__.startswith("diffusers.")


def sample_shape(network: Any) -> tuple[int, int, int]:
    if kind_of(network) == FLUX:
        return network.config.in_channels // FLUX_PATCH**2, _FLUX_SIDE, _FLUX_SIDE
    size = network.config.sample_size
    if size is None:
        raise InputError("the model's config has no sample_size; give its shape to diffprobe.wrap")
    height, width = (size, size) if isinstance(size, int) else size
    return network.config.in_channels, height, width


def diffusers_anatomy(network: Any, shape: Sequence[int]) -> Anatomy:
    """A transformer's blocks, or a UNet's resnets and attentions around its middle block."""
    names = [name for name, _ in network.named_modules()]
    blocks = [name for name in names if _TRANSFORMER_LAYER.fullmatch(name)]
    if blocks:
        patch = FLUX_PATCH if kind_of(network) == FLUX else network.config.patch_size
        if shape[1] % patch or shape[2] % patch:
            raise InputError(f"the network needs sides divisible by {patch}, and its input would be {tuple(shape)}")
        tokens = Layout("BTC", grid=(shape[1] // patch, shape[2] // patch))
        # Joint blocks return the text's tokens, then the image's.
        return Anatomy(blocks, dict.fromkeys(blocks, tokens), blocks[len(blocks) // 2], output_item=-1)
    middle = [name for name in names if name == "mid_block"]
    layers = [*_unet_layers(names, "down"), *middle, *_unet_layers(names, "up")]
    return Anatomy(layers, dict.fromkeys(layers, Layout("BCHW")), "mid_block" if middle else layers[len(layers) // 2])


def _unet_layers(names: list[str], half: str) -> list[str]:
    """Forward order, in which each attention follows the resnet of the same index."""
    positions = {}
    for name in names:
        found = _UNET_LAYER.fullmatch(name)
        if found and found["half"] == half:
            positions[name] = (int(found["block"]), int(found["index"]), found["kind"] == "attentions")
    return sorted(positions, key=lambda name: positions[name])
