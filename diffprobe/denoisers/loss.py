"""The one training loss, and the noise distributions that it can be given."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.denoisers.network import call_network
from diffprobe.denoisers.preconditioning import Preconditioning, per_sample


@dataclass(frozen=True)
class NoisyBatch:
    """What one training step is about.

    Attributes:
        clean: The samples x0, (B, ...). For M networks that train side by side, (1, B, ...).
        labels: Their classes, (B,), or -1 where they have none.
        sigma: The noise levels, (B,). For M networks, (M, 1).
        noise: Standard normal, shaped like `clean`.
        condition: What a conditional network is told, (B, ...).
    """

    clean: Tensor
    labels: Tensor
    sigma: Tensor
    noise: Tensor
    condition: Tensor | None = None


def draw_sigmas(preconditioning: Preconditioning, levels: Sequence[float], count: int, device: torch.device) -> Tensor:
    """(count,) from the preconditioning's continuum, or uniformly from `levels` if there are any."""
    if not levels:
        return preconditioning.draw(count, device)
    return torch.tensor(levels, device=device)[torch.randint(len(levels), (count,), device=device)]


def denoising_loss(network: nn.Module, preconditioning: Preconditioning, batch: NoisyBatch) -> Tensor:
    """Equation 3 with the weight 1 / c_out^2, which is each of the DDPM, VP, EDM, x0 and flow weightings.

    Returns the mean over all elements, in float32.
    """
    clean = batch.clean
    c_skip, c_out, c_in, c_noise = preconditioning.scalings(batch.sigma)
    noisy = torch.addcmul(clean, per_sample(batch.sigma, clean), batch.noise)
    target = torch.addcmul(clean, per_sample(c_skip, clean), noisy, value=-1) / per_sample(c_out, clean)
    prediction = call_network(network, per_sample(c_in, clean) * noisy, c_noise, batch.condition)
    return F.mse_loss(prediction.float(), target)
