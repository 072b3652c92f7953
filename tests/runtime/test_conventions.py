"""The best denoiser of a known Gaussian, trained in each convention by algebra."""

import numpy as np
import pytest
import torch
from helpers import small_denoiser, toy_arrays
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.denoisers.preconditioning import PRECONDITIONINGS, named_preconditioning
from diffprobe.runtime.inference import InferenceModel

pytestmark = pytest.mark.all_conventions

SIZE, RANK, SCALE = 48, 3, 2.0
BASIS = torch.linalg.qr(torch.randn(SIZE, RANK, generator=torch.Generator().manual_seed(0))).Q
SIGMAS = torch.logspace(-2, 2, 4000)


def subspace_data():
    samples = SCALE * torch.randn(100, RANK) @ BASIS.T
    return {"train_images": samples.numpy(), "train_labels": np.arange(100) % 2}


class Optimal(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.scalings = torch.stack(named_preconditioning(name).scalings(SIGMAS))
        self.hidden = nn.Identity()

    def forward(self, x, c_noise):
        level = (self.scalings[3] - c_noise[:, None]).abs().argmin(1)
        c_skip, c_out, c_in, _ = self.scalings[:, level, None]
        noisy = self.hidden(x / c_in)
        posterior = noisy @ BASIS @ BASIS.T * SCALE**2 / (SCALE**2 + SIGMAS[level, None] ** 2)
        return (posterior - c_skip * noisy) / c_out


def swept(trained_as, given, **options):
    return diffprobe.sweep(diffprobe.wrap(Optimal(trained_as), (SIZE,), given), subspace_data(), sigmas=0.5, **options)


@pytest.mark.parametrize("name", PRECONDITIONINGS)
def test_the_right_convention_passes(name):
    assert len(swept(name, name)) == 1


@pytest.mark.parametrize(
    ("trained_as", "given"),
    [("ddpm", "edm"), ("edm", "vp"), ("sit", "repa"), ("repa", "flow"), ("repa", "sit"), ("ve", "edm"), ("x0", "edm")],
)
def test_a_wrong_one_is_stopped_with_the_right_one_unless_the_user_insists(trained_as, given):
    with pytest.raises(InputError, match=rf"use {trained_as}\b"):
        swept(trained_as, given)
    assert len(swept(trained_as, given, check_convention=False)) == 1


def test_a_baseline_is_checked_too():
    with pytest.raises(InputError, match="other was not trained"):
        swept("edm", "edm", baselines=[diffprobe.wrap(Optimal("sit"), (SIZE,), "repa", name="other")])


@pytest.mark.parametrize("name", PRECONDITIONINGS)
def test_an_untrained_model_sweeps(name):
    assert len(diffprobe.sweep(small_denoiser(name), toy_arrays(), sigmas=0.5)) == 1


def test_the_check_is_not_repeated(monkeypatch):
    denoiser = small_denoiser()
    diffprobe.sweep(denoiser, toy_arrays(), sigmas=0.5)
    monkeypatch.setattr(InferenceModel, "denoise_as", None)
    assert len(diffprobe.sweep(denoiser, toy_arrays(), sigmas=0.1)) == 1
