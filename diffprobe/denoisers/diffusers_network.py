"""A diffusers network behind the denoiser interface."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.denoisers.network import NetworkDenoiser
from diffprobe.denoisers.preconditioning import Preconditioning
from diffprobe.errors import InputError

_LAYER = re.compile(r"(down|up)_blocks\.(\d+)\.(resnets|attentions)\.(\d+)|mid_block|transformer_blocks\.\d+")


class DiffusersDenoiser(NetworkDenoiser):
    """A pixel-space diffusers network. `conditioning` holds its null inputs, each with a batch axis of one."""

    activation_item = -1  # joint transformer blocks return (text, image)

    def __init__(
        self, network: Any, preconditioning: Preconditioning, conditioning: dict[str, Tensor] | None = None
    ) -> None:
        size = network.config.sample_size
        if size is None:
            raise InputError("the model's config has no sample_size")
        shape = network.config.in_channels, *((size, size) if isinstance(size, int) else size)
        layers = _layers(network)
        super().__init__(network, preconditioning, shape, layers, "mid_block" if "mid_block" in layers else None)
        self.conditioning = nn.Module()
        for name, value in (conditioning or {}).items():
            self.conditioning.register_buffer(name, value)
        if network.config.get("time_embedding_type") == "learned":
            self.levels = replace(self.levels, only=self.levels.table)
        kind = getattr(preconditioning, "prediction", "flow")
        self.recipe = [type(network).__name__, public_config(network), kind, self.levels.table]

    def call(self, x: Tensor, c_noise: Tensor) -> Tensor:
        extra = {name: value.expand(len(x), *value.shape[1:]) for name, value in self.conditioning.named_buffers()}
        timestep = (c_noise.round().long() if self.levels.only else c_noise).expand(len(x))
        x = x.contiguous(memory_format=torch.channels_last)
        # A model that also learns its variance puts it in the second half of the channels.
        return self.network(x, timestep=timestep, return_dict=False, **extra)[0][:, : x.shape[1]]


def public_config(model: Any) -> dict[str, Any]:
    return {name: value for name, value in model.config.items() if not name.startswith("_")}


def _layers(network: nn.Module) -> list[str]:
    def position(found: re.Match[str]) -> tuple[int, ...]:
        if not found[1]:
            return (1,)
        return 0 if found[1] == "down" else 2, int(found[2]), int(found[4]), found[3] == "attentions"

    matches = filter(None, (_LAYER.fullmatch(name) for name, _ in network.named_modules()))
    return [found[0] for found in sorted(matches, key=position)]
