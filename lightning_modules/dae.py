"""One network for each noise level."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from diffprobe.denoisers.loss import NoisyBatch
from diffprobe.errors import InputError
from diffprobe.lightning_modules.base import DenoisingModule
from diffprobe.transfer import sent


class PerNoiseDAE(DenoisingModule):
    """A denoising auto-encoder for each of `sigmas`. All train on every step, each as it would alone."""

    per_level = True

    def setup(self, stage: str) -> None:
        if self.trainer.gradient_clip_val and self.trainer.gradient_clip_algorithm != "value":
            raise InputError("clipping by the global norm would couple the DAEs; clip by value, or not at all")
        if len(self.loss_terms):
            raise InputError("a loss term reads one network; train each DAE as a Diffusion with one of the sigmas")
        super().setup(stage)

    def draw(self, count: int, device: torch.device) -> Tensor:
        return sent(torch.tensor(self.sigmas), device)[:, None]

    def loss(self, network: nn.Module, batch: NoisyBatch) -> Tensor:
        """The sum of the members' losses."""
        shared = replace(batch, clean=batch.clean[None], noise=batch.noise[None])
        return super().loss(network, shared) * len(self.sigmas)
