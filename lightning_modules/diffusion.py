"""One network for many noise levels."""

import torch
from torch import Tensor

from diffprobe.denoisers.noise import draw_sigmas
from diffprobe.lightning_modules.base import DenoisingModule


class Diffusion(DenoisingModule):
    """One network trained on a continuum of levels or, if given, on `sigmas` alone."""

    def draw(self, count: int, device: torch.device) -> Tensor:
        return draw_sigmas(self.preconditioning, self.sigmas, count, device, self.noise)
