"""The one training loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.denoisers.network import call_network
from diffprobe.denoisers.preconditioning import Preconditioning, per_sample
from diffprobe.denoisers.weightings import Weighting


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


def denoising_loss(
    network: nn.Module, preconditioning: Preconditioning, batch: NoisyBatch, weighting: Weighting | None = None
) -> Tensor:
    """Equation 3. The default weight is 1 / c_out^2, which is each of the DDPM, VP, VE, EDM, x0 and flow weightings.

    Returns the mean over all elements, in float32.
    """
    clean = batch.clean
    c_skip, c_out, c_in, c_noise = preconditioning.scalings(batch.sigma)
    noisy = torch.addcmul(clean, per_sample(batch.sigma, clean), batch.noise)
    target = torch.addcmul(clean, per_sample(c_skip, clean), noisy, value=-1) / per_sample(c_out, clean)
    prediction = call_network(network, preconditioning.network_input(noisy, c_in), c_noise, batch.condition)
    if weighting is None:
        return F.mse_loss(prediction.float(), target)
    weights = weighting(batch.sigma) * c_out.square()
    return (per_sample(weights, clean) * (prediction.float() - target).square()).mean()
