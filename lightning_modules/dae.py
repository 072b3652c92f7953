"""One network for each noise level."""

import torch
from torch import Tensor, nn

from diffprobe.errors import InputError
from diffprobe.lightning_modules.base import DenoisingModule


class PerNoiseDAE(DenoisingModule):
    """A denoising auto-encoder for each of `sigmas`. All train on every step, each as it would alone."""

    per_level = True

    def setup(self, stage: str) -> None:
        if self.trainer.gradient_clip_val and self.trainer.gradient_clip_algorithm != "value":
            raise InputError("clipping by the global norm would couple the DAEs; clip by value, or not at all")
        super().setup(stage)

    def draw(self, count: int, device: torch.device) -> Tensor:
        return torch.tensor(self.sigmas, device=device)[:, None]

    def loss(self, network: nn.Module, clean: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        """The sum of the members' losses."""
        return super().loss(network, clean[None], sigma, noise[None]) * len(self.sigmas)
