import math

import pytest
import torch
from helpers import small_denoiser
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.denoisers import DenoiserBank
from diffprobe.denoisers.loss import denoising_loss
from diffprobe.denoisers.preconditioning import named_preconditioning
from diffprobe.evaluation.inference import Frozen
from diffprobe.randomness import sample_noise

WEIGHTS = {
    "edm": lambda s: (s**2 + 0.25) / (0.5 * s) ** 2,
    "vp": lambda s: s**-2,
    "ddpm": lambda s: s**-2,
    "x0": lambda s: 1,
}


def test_timesteps_count_from_zero():
    levels = named_preconditioning("ddpm").levels
    assert [levels.sigma(0), levels.sigma(600)] == pytest.approx([0.01, 6.17], rel=1e-3)
    assert levels.grid()[0] == 0.023
    with pytest.raises(InputError, match=r"0\.01 to 157"):
        levels.grid([0.002])


@given(st.integers(0, 999))
def test_the_network_sees_the_timestep_asked_for(timestep):
    ddpm = named_preconditioning("ddpm")
    assert ddpm.scalings(torch.tensor([ddpm.levels.sigma(timestep)])).c_noise.item() == timestep


@pytest.mark.parametrize("name", WEIGHTS)
def test_loss_is_the_weighted_error_of_the_posterior(name):
    denoiser, clean, noise, sigma = small_denoiser(name), torch.randn(4, 3, 8, 8), torch.randn(4, 3, 8, 8), 0.3
    expected = WEIGHTS[name](sigma) * (denoiser(clean + sigma * noise, sigma) - clean).square().mean()
    loss = denoising_loss(denoiser.network, denoiser.preconditioning, clean, torch.full((4,), sigma), noise)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_training_levels_follow_their_distributions():
    edm, vp = (named_preconditioning(name).draw(50000, torch.device("cpu")) for name in ("edm", "vp"))
    assert [edm.log().mean(), edm.log().std()] == pytest.approx([-1.2, 1.2], abs=0.02)
    assert vp.median() == pytest.approx(math.sqrt(math.expm1(9.95 / 4 + 0.05)), rel=0.04)


def test_a_pass_stops_at_the_deepest_layer():
    denoiser, calls = small_denoiser(), []
    denoiser.network.dec["4x4_in0"].register_forward_hook(lambda *_: calls.append(1))
    denoiser.run(torch.zeros(1, 3, 8, 8), 0.1, ["bottleneck"], posterior=False)
    assert not calls
    denoiser(torch.zeros(1, 3, 8, 8), 0.1)
    assert calls


def test_a_bank_serves_its_own_levels_only():
    low, high, x = small_denoiser(), small_denoiser(), torch.randn(1, 3, 8, 8)
    bank = DenoiserBank({0.1: low, 1.0: high})
    assert torch.equal(bank(x, 1.0), high(x, 1.0))
    with pytest.raises(InputError, match=r"not trained at sigma 0\.5"):
        bank(x, 0.5)


def test_wrap_finds_a_modules_layers():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.down, self.up = nn.Linear(1, 4), nn.Conv2d(1, 4, 2, 2), nn.ConvTranspose2d(4, 1, 2, 2)

        def forward(self, x, c_noise):
            return self.up(self.down(x) + self.time(c_noise[:, None])[..., None, None])

    denoiser = diffprobe.wrap(Own(), (1, 8, 8), "edm")
    assert (denoiser.layers, denoiser.bottleneck) == (["down", "up"], "down")


@pytest.mark.parametrize("sigma", [0.002, 3.257])
def test_bf16_touches_the_network_alone(sigma):
    denoiser, x = small_denoiser(), torch.rand(8, 3, 8, 8) * 2 - 1
    exact, fast = (
        Frozen(denoiser, torch.device("cpu"), bf16).run(x, sigma, ["bottleneck"], True) for bf16 in (False, True)
    )
    assert 0 < (fast.posterior - exact.posterior).norm() < 0.05 * (exact.posterior - x).norm()
    torch.testing.assert_close(fast.features, exact.features, atol=0.03, rtol=0.03)
    assert next(denoiser.parameters()).dtype == torch.float32


@given(st.permutations(range(6)), st.integers(1, 6))
def test_noise_belongs_to_the_sample_not_the_batch(order, count):
    ids = torch.tensor(order[:count])
    assert torch.equal(sample_noise(ids, (3,), 0, "a"), sample_noise(torch.arange(6), (3,), 0, "a")[ids])
    assert not torch.equal(sample_noise(ids, (3,), 0, "a"), sample_noise(ids, (3,), 1, "a"))
