"""Schedulers with no table of betas, against their own arithmetic."""

import diffusers
import pytest
import torch
from diffusers_parts import unet

import diffprobe
from diffprobe import InputError


def opened(network, scheduler):
    diffusers.DDPMPipeline(network, scheduler).save_pretrained("model")
    return diffprobe.load("model")


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
@pytest.mark.parametrize("kind", [diffusers.EDMEulerScheduler, diffusers.EDMDPMSolverMultistepScheduler])
@torch.no_grad()
def test_edm_schedulers(kind, prediction):
    network, scheduler = unet(), kind(sigma_data=0.7, prediction_type=prediction)
    x, sigma = torch.randn(2, 3, 8, 8), torch.tensor(1.5)
    raw = network(scheduler.precondition_inputs(x, sigma), scheduler.precondition_noise(sigma).expand(2)).sample
    torch.testing.assert_close(opened(network, scheduler)(x, 1.5), scheduler.precondition_outputs(x, raw, sigma))


@torch.no_grad()
def test_continuous_timesteps():
    network, x = unet(), torch.randn(2, 3, 8, 8)
    scheduler = diffusers.EulerDiscreteScheduler(timestep_type="continuous", prediction_type="v_prediction")
    denoiser = opened(network, scheduler)
    scheduler.set_timesteps(5)
    timestep = scheduler.timesteps[3]
    raw = network(scheduler.scale_model_input(x, timestep), timestep.expand(2)).sample
    expected = scheduler.step(raw, timestep, x).pred_original_sample
    torch.testing.assert_close(denoiser(x, scheduler.sigmas[3]), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_consistency_model():
    network, x = unet(), torch.randn(2, 3, 8, 8)
    scheduler = diffusers.CMStochasticIterativeScheduler(clip_denoised=False)
    denoiser = opened(network, scheduler)
    scheduler.set_timesteps(timesteps=[20])
    timestep = scheduler.timesteps[0]
    raw = network(scheduler.scale_model_input(x, timestep), timestep.expand(2)).sample
    expected = scheduler.step(raw, timestep, x).prev_sample
    torch.testing.assert_close(denoiser(x, scheduler.sigmas[0]), expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_a_score_model_follows_tweedies_formula_in_its_own_range():
    network, x = unet(time_embedding_type="fourier"), torch.randn(2, 3, 8, 8)
    own_x, own_sigma = (x + 1) / 2, 0.4
    expected = own_x + own_sigma**2 * network(own_x, torch.full((2,), own_sigma)).sample
    found = opened(network, diffusers.ScoreSdeVeScheduler())(x, 2 * own_sigma)
    torch.testing.assert_close(found, 2 * expected - 1, atol=1e-4, rtol=0)
    with pytest.raises(InputError, match="Fourier"):
        opened(network, diffusers.DDPMScheduler())
