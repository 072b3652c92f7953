from torch import nn

import diffprobe


def test_wrap_finds_a_modules_layers():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.down, self.up = nn.Linear(1, 4), nn.Conv2d(1, 4, 2, 2), nn.ConvTranspose2d(4, 1, 2, 2)

        def forward(self, x, c_noise):
            return self.up(self.down(x) + self.time(c_noise[:, None])[..., None, None])

    denoiser = diffprobe.wrap(Own(), (1, 8, 8), "edm")
    assert (denoiser.layers, denoiser.bottleneck) == (["down", "up"], "down")
