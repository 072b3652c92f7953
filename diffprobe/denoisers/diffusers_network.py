"""A diffusers network behind the denoiser interface."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.condition_spec import ConditionSpec
from diffprobe.denoisers.network import NetworkDenoiser
from diffprobe.denoisers.preconditioning import Preconditioning
from diffprobe.encoders import Layout
from diffprobe.encoders.discovery import Anatomy
from diffprobe.errors import InputError

_UNET_LAYER = re.compile(r"(?P<half>down|up)_blocks\.(?P<block>\d+)\.(?P<kind>resnets|attentions)\.(?P<index>\d+)")
_TRANSFORMER_LAYER = re.compile(r"transformer_blocks\.\d+")


class DiffusersDenoiser(NetworkDenoiser):
    """A pixel-space diffusers network.

    `null_inputs` are its keyword arguments that say nothing, each with a batch axis of one. If it has one such
    input, a condition takes that one's place.
    """

    output_item = -1  # joint transformer blocks return (text, image)

    def __init__(
        self, network: Any, preconditioning: Preconditioning, null_inputs: dict[str, Tensor] | None = None
    ) -> None:
        null_inputs = null_inputs or {}
        shape = _sample_shape(network)
        super().__init__(network, preconditioning, shape, _anatomy(network, shape), _condition_spec(null_inputs))
        self.conditioning = nn.Module()
        for name, value in null_inputs.items():
            self.conditioning.register_buffer(name, value)
        if network.config.get("time_embedding_type") == "learned":
            self.levels = replace(self.levels, only=self.levels.table)
        prediction = getattr(preconditioning, "prediction", "flow")
        self.recipe = [type(network).__name__, public_config(network), prediction, self.levels.table]

    def call_network(self, x: Tensor, c_noise: Tensor, condition: Tensor | None) -> Tensor:
        inputs = {}
        for name, null in self.conditioning.named_buffers():
            inputs[name] = null.expand(len(x), *null.shape[1:]) if condition is None else condition
        timestep = c_noise.round().long() if self.levels.only else c_noise
        x = x.contiguous(memory_format=torch.channels_last)
        prediction = self.network(x, timestep=timestep.expand(len(x)), return_dict=False, **inputs)[0]
        # A model that also learns its variance puts it in the second half of the channels.
        return prediction[:, : x.shape[1]]


def public_config(model: Any) -> dict[str, Any]:
    return {name: value for name, value in model.config.items() if not name.startswith("_")}


def _sample_shape(network: Any) -> tuple[int, int, int]:
    size = network.config.sample_size
    if size is None:
        raise InputError("the model's config has no sample_size")
    height, width = (size, size) if isinstance(size, int) else size
    return network.config.in_channels, height, width


def _condition_spec(null_inputs: dict[str, Tensor]) -> ConditionSpec | None:
    if len(null_inputs) != 1:
        return None
    ((name, null),) = null_inputs.items()
    return ConditionSpec(classes=int(null) if name == "class_labels" else None, axes=null.ndim - 1)


def _anatomy(network: Any, shape: tuple[int, int, int]) -> Anatomy:
    names = [name for name, _ in network.named_modules()]
    blocks = [name for name in names if _TRANSFORMER_LAYER.fullmatch(name)]
    if blocks:
        patch = network.config.patch_size
        return Anatomy(blocks, dict.fromkeys(blocks, Layout("BTC", grid=(shape[1] // patch, shape[2] // patch))))
    middle = [name for name in names if name == "mid_block"]
    layers = [*_unet_layers(names, "down"), *middle, *_unet_layers(names, "up")]
    return Anatomy(layers, dict.fromkeys(layers, Layout("BCHW")), "mid_block" if middle else None)


def _unet_layers(names: list[str], half: str) -> list[str]:
    """Forward order, in which each attention follows the resnet of the same index."""
    positions = {}
    for name in names:
        found = _UNET_LAYER.fullmatch(name)
        if found and found["half"] == half:
            positions[name] = (int(found["block"]), int(found["index"]), found["kind"] == "attentions")
    return sorted(positions, key=lambda name: positions[name])
