"""The scaled latent space of a frozen diffusers auto-encoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from diffprobe.errors import InputError


def to_latents(vae: Any, images: Tensor) -> Tensor:
    """The mean of each image's latent, scaled as the diffusion model sees it. It never runs in reduced precision."""
    with torch.autocast(images.device.type, enabled=False):
        encoded = vae.encode(images, return_dict=False)[0]
    latents = encoded if isinstance(encoded, Tensor) else encoded.mode()
    shift, scale = _shift_and_scale(vae, latents)
    return (latents - shift) * scale


def from_latents(vae: Any, latents: Tensor) -> Tensor:
    shift, scale = _shift_and_scale(vae, latents)
    return vae.decode(latents / scale + shift, return_dict=False)[0]


def _shift_and_scale(vae: Any, like: Tensor) -> tuple[Tensor | float, Tensor | float]:
    config = vae.config
    if config.get("latents_mean") is None or config.get("latents_std") is None:
        return config.get("shift_factor") or 0.0, config.scaling_factor
    mean = like.new_tensor(config.latents_mean).view(-1, 1, 1)
    return mean, config.scaling_factor / like.new_tensor(config.latents_std).view(-1, 1, 1)


def _reduction(vae: Any) -> int:
    return 2 ** (len(vae.config.block_out_channels) - 1)


def _channels(vae: Any) -> int:
    return vae.config.get("vq_embed_dim") or vae.config.latent_channels


def latent_shape(vae: Any, shape: Sequence[int]) -> tuple[int, ...]:
    """Of images of that shape. Without an auto-encoder, the shape itself."""
    if vae is None:
        return tuple(shape)
    factor = _reduction(vae)
    if len(shape) != 3 or shape[0] != vae.config.in_channels or shape[1] % factor or shape[2] % factor:
        raise InputError(
            f"the auto-encoder takes images of {vae.config.in_channels} channels whose sides are divisible by "
            f"{factor}, not samples of shape {tuple(shape)}"
        )
    return _channels(vae), shape[1] // factor, shape[2] // factor


def image_shape(vae: Any, shape: Sequence[int]) -> tuple[int, ...]:
    """The inverse of `latent_shape`."""
    if vae is None:
        return tuple(shape)
    if len(shape) != 3 or shape[0] != _channels(vae):
        raise InputError(f"the auto-encoder's latents have {_channels(vae)} channels; the network takes {tuple(shape)}")
    return vae.config.in_channels, shape[1] * _reduction(vae), shape[2] * _reduction(vae)
