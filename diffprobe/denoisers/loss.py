"""The one training loss, and the noise distributions that it can be given."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from diffprobe.denoisers.preconditioning import Preconditioning, per_sample


def draw_sigmas(preconditioning: Preconditioning, levels: Sequence[float], count: int, device: torch.device) -> Tensor:
    """(count,) from the preconditioning's continuum, or uniformly from `levels` if there are any."""
    if not levels:
        return preconditioning.draw(count, device)
    return torch.tensor(levels, device=device)[torch.randint(len(levels), (count,), device=device)]


def denoising_loss(
    network: Callable[[Tensor, Tensor], Tensor],
    preconditioning: Preconditioning,
    clean: Tensor,
    sigma: Tensor,
    noise: Tensor,
) -> Tensor:
    """Equation 3 with weight 1 / c_out^2, which is each of the DDPM, VP, EDM and x0 weightings.

    `clean` and `noise` are (B, ...) with sigma (B,), or (1, B, ...) with sigma (M, 1) for M networks.
    Returns the mean over all elements, in float32.
    """
    *gains, c_noise = preconditioning.scalings(sigma)
    c_skip, c_out, c_in = (per_sample(gain, clean) for gain in gains)
    noisy = torch.addcmul(clean, per_sample(sigma, clean), noise)
    target = torch.addcmul(clean, c_skip, noisy, value=-1) / c_out
    return torch.nn.functional.mse_loss(network(c_in * noisy, c_noise).float(), target)
