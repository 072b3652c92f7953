import pytest
import torch
from helpers import small_denoiser

from diffprobe.runtime.inference import InferenceModel


@pytest.mark.parametrize("sigma", [0.002, 3.257])
def test_bf16_touches_the_network_alone(sigma):
    denoiser, x = small_denoiser(), torch.rand(8, 3, 8, 8) * 2 - 1
    exact, fast = (
        InferenceModel(denoiser, torch.device("cpu"), bf16).run(x, sigma, denoiser.taps(["bottleneck"]), True)
        for bf16 in (False, True)
    )
    assert 0 < (fast.posterior - exact.posterior).norm() < 0.05 * (exact.posterior - x).norm()
    torch.testing.assert_close(fast.features, exact.features, atol=0.03, rtol=0.03)
    assert next(denoiser.parameters()).dtype == torch.float32
