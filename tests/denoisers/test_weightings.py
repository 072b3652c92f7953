import pytest
import torch

from diffprobe.denoisers.loss import NoisyBatch, denoising_loss
from diffprobe.denoisers.preconditioning import DDPM, named_preconditioning
from diffprobe.denoisers.weightings import WEIGHTINGS

PREDICTING = {
    "x0": named_preconditioning("x0"),
    "noise": named_preconditioning("vp"),
    "v": DDPM(torch.linspace(1e-4, 0.02, 1000), "v_prediction"),
    "velocity": named_preconditioning("sit"),
    "edm": named_preconditioning("edm"),
}


def loss_of(preconditioning, sigma, weighting=None):
    torch.manual_seed(0)
    batch = NoisyBatch(torch.randn(2, 5), None, torch.tensor(sigma), torch.randn(2, 5))
    return denoising_loss(lambda x, c_noise: x.sin(), preconditioning, batch, weighting).item()


@pytest.mark.parametrize("name", PREDICTING)
def test_a_weighting_is_the_plain_error_on_what_it_is_named_after(name):
    plain = loss_of(PREDICTING[name], [0.1, 3.0])
    assert loss_of(PREDICTING[name], [0.1, 3.0], WEIGHTINGS[name]) == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize(("sigma", "share"), [(0.1, 0.05), (1.0, 1.0)])
def test_min_snr_lowers_the_weight_of_low_noise_alone(sigma, share):
    plain = loss_of(PREDICTING["noise"], [sigma] * 2)
    assert loss_of(PREDICTING["noise"], [sigma] * 2, WEIGHTINGS["min_snr"]) == pytest.approx(share * plain, rel=1e-4)
