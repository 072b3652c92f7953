import pytest
import torch
from helpers import toy_arrays
from torch import nn
from torch.nn import functional as F

import diffprobe
from diffprobe import InputError


def test_wrap_finds_a_modules_layers():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.down, self.up = nn.Linear(1, 4), nn.Conv2d(1, 4, 2, 2), nn.ConvTranspose2d(4, 1, 2, 2)

        def forward(self, x, c_noise):
            return self.up(self.down(x) + self.time(c_noise[:, None])[..., None, None])

    denoiser = diffprobe.wrap(Own(), (1, 8, 8), "edm")
    assert (denoiser.layers, denoiser.bottleneck) == (["down", "up"], "down")


class Chain(nn.Module):
    """Layers that are functions of one or two small modules. The last one is tapped."""

    def __init__(self, function, **parts):
        super().__init__()
        self.parts = nn.ModuleDict(parts)
        self.tapped = nn.Identity()
        self.function = function

    def forward(self, x):
        return self.tapped(self.function(x, **self.parts))


def conv(inputs=3):
    return nn.Conv2d(inputs, 8, 1)


def mixer(x, stem, across, norm):
    tokens = stem(x[:, :, :2, :4]).flatten(2).transpose(1, 2)
    return norm(across(tokens.transpose(1, 2)).transpose(1, 2) + tokens)


# Every axis but the batch has the length 8, so no shape can tell these apart.
LAYOUTS = {
    "a convolution": ("BCHW", lambda x, a: a(x).relu(), {"a": conv()}),
    "in channels-last memory": ("BCHW", lambda x, a: a(x.contiguous(memory_format=torch.channels_last)), {"a": conv()}),
    "permuted": ("BHWC", lambda x, a: a(x).permute(0, 2, 3, 1), {"a": conv()}),
    "permuted and copied": ("BHWC", lambda x, a: a(x).movedim(1, -1).contiguous() * 2, {"a": conv()}),
    "permuted by einsum": ("BHWC", lambda x, a: torch.einsum("bchw->bhwc", a(x)), {"a": conv()}),
    "a linear layer": ("BHWC", lambda x, a: F.gelu(a(x.permute(0, 2, 3, 1))), {"a": nn.Linear(3, 8)}),
    "a matrix product": ("BHWC", lambda x, a: x.permute(0, 2, 3, 1) @ a.weight.T, {"a": nn.Linear(3, 8)}),
    "a ConvNeXt block": (
        "BCHW",
        lambda x, a, b: b(a(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2) + a(x),
        {"a": conv(), "b": nn.Linear(8, 8)},
    ),
    "a Conv1d": ("BCT", lambda x, a: a(x.mean(3)), {"a": nn.Conv1d(3, 8, 3, padding=1)}),
    "a Conv1d transposed": ("BTC", lambda x, a: a(x.mean(3)).mT, {"a": nn.Conv1d(3, 8, 1)}),
    "tokens of a map": ("BTC", lambda x, a: a(x)[:, :, :2, :4].flatten(2).transpose(1, 2), {"a": conv()}),
    "tokens first": (
        "TBC",
        lambda x, a, b: b(a(x.mean(3).permute(2, 0, 1))),
        {"a": nn.Linear(3, 8), "b": nn.TransformerEncoderLayer(8, 2, 8)},
    ),
    "a GRU": ("BTC", lambda x, a: a(x.mean(3).mT)[0], {"a": nn.GRU(3, 8, batch_first=True)}),
    "a map cut from a vector, then convolved": (
        "BCHW",
        lambda x, a, b: (y := a(x.flatten(1)).view(-1, 8, 8, 8), b(y))[0],
        {"a": nn.Linear(192, 512), "b": conv(8)},
    ),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_the_channel_axis_is_found_where_no_shape_tells_it(case):
    axes, function, parts = LAYOUTS[case]
    network, x = Chain(function, **parts).eval(), torch.randn(5, 3, 8, 8)
    encoder = diffprobe.wrap_encoder(network, (3, 8, 8), layers=["tapped"])
    assert encoder.layouts["tapped"].axes == axes
    positions = [index for index, letter in enumerate(axes) if letter not in "BC"]
    torch.testing.assert_close(encoder.features(x)["tapped"], network(x).mean(positions).detach())


@pytest.mark.parametrize(
    "network",
    [
        Chain(lambda x, a: torch.einsum("bchw,dc->bhwd", x, a.weight), a=nn.Linear(3, 8)),
        Chain(mixer, stem=conv(), across=nn.Linear(8, 8), norm=nn.Identity()),
    ],
)
def test_a_layout_that_cannot_be_told_is_refused_until_it_is_named(network):
    x = torch.randn(5, 3, 8, 8)
    with pytest.raises(InputError, match=r"layouts=\{'tapped'"):
        diffprobe.wrap_encoder(network, (3, 8, 8), layers=["tapped"]).features(x)
    axes = "BHWC" if network(x).ndim == 4 else "BTC"
    named = diffprobe.wrap_encoder(network, (3, 8, 8), layers=["tapped"], layouts={"tapped": axes})
    torch.testing.assert_close(named.features(x)["tapped"], network(x).flatten(1, -2).mean(1).detach())


@pytest.mark.parametrize("axes", ["BCT", "NCHW", "HBWC"])
def test_a_named_layout_that_does_not_fit_is_refused(axes):
    with pytest.raises(InputError, match=axes):
        diffprobe.wrap_encoder(nn.Sequential(conv()), (3, 8, 8), layouts={"0": axes}).features(torch.randn(5, 3, 8, 8))


def test_a_signal_whose_length_is_a_square_is_not_folded_into_an_image():
    network = Chain(lambda x, a: a(x.mean(3)), a=nn.Conv1d(3, 8, 3, padding=1))
    encoder = diffprobe.wrap_encoder(network, (3, 16, 16), "tapped")
    assert encoder.features(torch.randn(5, 3, 16, 16), readout="none")["tapped"].shape == (5, 8, 16)


def test_a_probe_does_not_depend_on_where_the_channels_are():
    stem = nn.Conv2d(3, 6, 1)
    functions = [lambda x, a: a(x), lambda x, a: a(x).permute(0, 2, 3, 1), lambda x, a: a(x).flatten(2)]
    encoders = [diffprobe.wrap_encoder(Chain(f, a=stem), (3, 8, 8), ["tapped"]) for f in functions]
    values = [diffprobe.sweep(encoder, toy_arrays(), precision=32)["value"].item() for encoder in encoders]
    assert values[0] > 0.85 and values == [values[0]] * 3


def test_the_bottleneck_of_a_channels_last_network_is_its_smallest_map():
    class Last(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            return self.layer(x if x.shape[1] == 3 else x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    network = nn.Sequential(
        Last(nn.Conv2d(3, 4, 1)), Last(nn.Conv2d(4, 64, 2, 2)), Last(nn.ConvTranspose2d(64, 2, 2, 2))
    )
    assert diffprobe.wrap_encoder(network, (3, 8, 8)).bottleneck == "1"
