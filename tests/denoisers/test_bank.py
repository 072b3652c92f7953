import pytest
import torch
from helpers import small_denoiser

from diffprobe import InputError
from diffprobe.denoisers import DenoiserBank


def test_a_bank_serves_its_own_levels_only():
    low, high, x = small_denoiser(), small_denoiser(), torch.randn(1, 3, 8, 8)
    bank = DenoiserBank({0.1: low, 1.0: high})
    assert torch.equal(bank(x, 1.0), high(x, 1.0))
    with pytest.raises(InputError, match=r"not trained at sigma 0\.5"):
        bank(x, 0.5)
