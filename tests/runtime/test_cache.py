from pathlib import Path

from helpers import randomised, small_denoiser, toy_arrays
from torch import nn

import diffprobe


def test_the_cache_follows_weights_data_and_seed(passes):
    denoiser, arrays, options = small_denoiser(), toy_arrays(), {"sigmas": [0.3], "inputs": ["noisy"]}

    def cost(**changes):
        passes.clear()
        diffprobe.sweep(denoiser, arrays, **options | changes)
        return sum(passes)

    assert [cost(), cost(), cost(metrics=["knn_accuracy"]), cost(seed=1)] == [84, 0, 0, 84]
    arrays["test_images"][5, 0, 0, 0] += 1
    assert cost() == 23
    randomised(denoiser, 1e-4)
    assert cost() == 84
    for path in Path(".cache/features").iterdir():
        path.write_bytes(path.read_bytes()[:200])
    assert cost() == 84


def test_the_cache_notices_a_change_in_user_code():
    class Own(nn.Module):
        power = 1

        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2d(3, 3, 1)

        def forward(self, x, c_noise):
            return self.layer(x**self.power)

    denoiser = diffprobe.wrap(Own(), (3, 8, 8), "edm")
    before = diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])
    Own.power = 0
    assert diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.1])["value"][0] < 0.4 < before["value"][0]
