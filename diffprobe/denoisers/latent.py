"""Latent diffusion: an auto-encoder around the network."""

from typing import Any

from torch import Tensor

from diffprobe.denoisers.diffusers_network import DiffusersDenoiser, public_config
from diffprobe.denoisers.preconditioning import Preconditioning


class LatentDenoiser(DiffusersDenoiser):
    """Data are images; noise, sigma and the posterior live in the scaled latent space."""

    def __init__(
        self, vae: Any, network: Any, preconditioning: Preconditioning, null_inputs: dict[str, Tensor]
    ) -> None:
        super().__init__(network, preconditioning, null_inputs)
        self.vae = vae
        self.scale = vae.config.scaling_factor
        self.shift = vae.config.get("shift_factor") or 0.0
        self.recipe.append(public_config(vae))

        self._latent_shape = self.shape
        _, height, width = self._latent_shape
        factor = 2 ** (len(vae.config.block_out_channels) - 1)
        self.shape = (vae.config.in_channels, height * factor, width * factor)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        return self._latent_shape

    def encode(self, x: Tensor) -> Tensor:
        encoded = self.vae.encode(x, return_dict=False)[0]
        latents = encoded if isinstance(encoded, Tensor) else encoded.mode()
        return (latents - self.shift) * self.scale

    def decode(self, x: Tensor) -> Tensor:
        return self.vae.decode(x / self.scale + self.shift, return_dict=False)[0]
