import pytest
import torch
from helpers import small_denoiser

from diffprobe.denoisers.loss import NoisyBatch, denoising_loss

WEIGHTS = {
    "edm": lambda s: (s**2 + 0.25) / (0.5 * s) ** 2,
    "vp": lambda s: s**-2,
    "ddpm": lambda s: s**-2,
    "x0": lambda s: 1,
    "flow": lambda s: ((1 + s) / s) ** 2,
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_loss_is_the_weighted_error_of_the_posterior(name):
    denoiser, clean, noise, sigma = small_denoiser(name), torch.randn(4, 3, 8, 8), torch.randn(4, 3, 8, 8), 0.3
    expected = WEIGHTS[name](sigma) * (denoiser(clean + sigma * noise, sigma) - clean).square().mean()
    loss = denoising_loss(
        denoiser.network, denoiser.preconditioning, NoisyBatch(clean, None, torch.full((4,), sigma), noise)
    )
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
