"""How each diffusers network is called."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.denoisers.diffusers_layers import FLUX, FLUX_PATCH, kind_of
from diffprobe.denoisers.network import prediction_in

_ADDED_CONDITIONS = ("text_embeds", "time_ids")  # SDXL takes these in a dictionary of their own
_FLUX_TIMESTEPS = 1000


class NullInputs(nn.Module):
    """A network's keyword arguments that say nothing, each with a batch axis of one.

    If there is one such input, a condition takes its place.
    """

    def __init__(self, inputs: dict[str, Tensor]) -> None:
        super().__init__()
        for name, value in inputs.items():
            self.register_buffer(name, value)

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.named_buffers())

    def for_batch(self, x: Tensor, condition: Tensor | None) -> dict[str, Tensor]:
        return {
            name: null.to(x.device).expand(len(x), *null.shape[1:]) if condition is None else condition
            for name, null in self.named_buffers()
        }


def call_diffusers(network: Any, x: Tensor, c_noise: Tensor, inputs: dict[str, Any]) -> Tensor:
    """x (B, C, H, W), c_noise (B,) or (1,) and the other inputs by keyword -> the prediction (B, C, H, W)."""
    timestep = c_noise.expand(len(x))
    if kind_of(network) == FLUX:
        return _call_flux(network, x, timestep, inputs)
    if network.config.get("time_embedding_type") == "learned":
        timestep = timestep.round().long()
    added = {name: inputs.pop(name) for name in _ADDED_CONDITIONS if name in inputs}
    if added:
        inputs["added_cond_kwargs"] = added
    x = x.contiguous(memory_format=torch.channels_last)
    return prediction_in(network(x, timestep=timestep, return_dict=False, **inputs), x)


def _call_flux(network: Any, x: Tensor, timestep: Tensor, inputs: dict[str, Tensor]) -> Tensor:
    """It takes patches as tokens, with the row and column of each, and a time from 0 to 1."""
    patches = F.pixel_unshuffle(x, FLUX_PATCH)
    rows, columns = (torch.arange(side, device=x.device) for side in patches.shape[2:])
    (tokens,) = network(
        patches.flatten(2).transpose(1, 2),
        timestep=timestep / _FLUX_TIMESTEPS,
        img_ids=F.pad(torch.cartesian_prod(rows, columns), (1, 0)).float(),
        txt_ids=x.new_zeros(inputs["encoder_hidden_states"].shape[1], 3),
        return_dict=False,
        **inputs,
    )
    return F.pixel_shuffle(tokens.transpose(1, 2).reshape(patches.shape), FLUX_PATCH)
