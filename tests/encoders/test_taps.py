import torch
from helpers import small_denoiser


def test_a_pass_stops_at_the_deepest_layer():
    denoiser, calls = small_denoiser(), []
    denoiser.network.dec["4x4_in0"].register_forward_hook(lambda *_: calls.append(1))
    denoiser.features(torch.zeros(1, 3, 8, 8), 0.1)
    assert not calls
    denoiser(torch.zeros(1, 3, 8, 8), 0.1)
    assert calls
