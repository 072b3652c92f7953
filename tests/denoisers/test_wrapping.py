from dataclasses import dataclass

import diffusers
import pytest
import torch
from diffusers_parts import text_unet, unet
from helpers import toy_arrays
from published_dit import PublishedDiT, sit_estimate
from torch import nn

import diffprobe
from diffprobe import InputError

SHAPE = (3, 8, 8)


@dataclass
class Prediction:
    loss: None
    sample: torch.Tensor


class Small(nn.Module):
    def __init__(self, pack=lambda output: output):
        super().__init__()
        self.pack = pack
        self.down = nn.Conv2d(3, 4, 2, 2)
        self.up = nn.ConvTranspose2d(4, 3, 2, 2)

    def forward(self, x, t):
        self.time = t
        return self.pack(self.up(self.down(x) + t[:, None, None, None]))


@pytest.mark.parametrize(
    "pack",
    [
        lambda output: (output, [output.sum()]),
        lambda output: Prediction(None, output),
        lambda output: {"aux": output.sum(), "sample": output},
        lambda output: torch.cat([output, -output], 1),
    ],
)
@torch.no_grad()
def test_the_prediction_is_found_in_any_output(pack):
    network, x = Small(), torch.randn(2, *SHAPE)
    expected = diffprobe.wrap(network, SHAPE, "edm")(x, 0.5)
    network.pack = pack
    assert torch.equal(diffprobe.wrap(network, SHAPE, "edm")(x, 0.5), expected)


def compiled_in_place(network):
    network.compile(backend="eager")
    return network


@pytest.mark.parametrize(
    "enclose", [nn.DataParallel, lambda network: torch.compile(network, backend="eager"), compiled_in_place]
)
def test_parallel_and_compiled_modules_keep_their_layer_names_and_numbers(enclose):
    network = Small()
    options = {"sigmas": 0.5, "layers": "all", "baselines": "untrained", "metrics": "icr", "cache": False}
    expected = diffprobe.sweep(diffprobe.wrap(network, SHAPE, "edm"), toy_arrays(), **options)
    found = diffprobe.sweep(diffprobe.wrap(enclose(network), SHAPE, "edm"), toy_arrays(), **options)
    assert found[["model", "layer", "value"]].equals(expected[["model", "layer", "value"]])


@pytest.mark.parametrize(
    ("name", "scale", "time", "sign"),
    [
        ("flow", None, 250, -1),
        ("flow", 1, 0.25, -1),
        ("repa", None, 0.25, -1),
        ("sit", None, 0.75, 1),
        ("sit", 999, 749.25, 1),
    ],
)
@torch.no_grad()
def test_flow_time_runs_either_way_at_any_scale(name, scale, time, sign):
    network, x = Small(), torch.randn(2, *SHAPE)
    found = diffprobe.wrap(network, SHAPE, name, time_scale=scale)(x, 1 / 3)
    assert network.time.tolist() == pytest.approx([time] * 2)
    torch.testing.assert_close(found, 0.75 * x + sign * 0.25 * network(0.75 * x, network.time))


@torch.no_grad()
def test_a_published_transformer_needs_no_glue():
    network, x = PublishedDiT(depth=5), torch.randn(2, *SHAPE)
    denoiser = diffprobe.wrap(network, SHAPE, "sit")
    assert denoiser.bottleneck == "blocks.2" and denoiser.resolve(["blocks.*"]) == [f"blocks.{at}" for at in range(5)]
    torch.testing.assert_close(denoiser(x, 0.5), sit_estimate(network, x, 0.5, 3))
    assert denoiser.features(x, 0.5, "blocks.*.attn", "none")["blocks.4.attn"].shape == (2, 64, 4, 4)


@torch.no_grad()
def test_call_serves_any_signature_and_the_untrained_twin():
    network, x = PublishedDiT(), torch.randn(2, *SHAPE)
    denoiser = diffprobe.wrap(
        network, SHAPE, "sit", call=lambda module, x, t: module(x, y=torch.ones(len(x)).long(), t=t)
    )
    torch.testing.assert_close(denoiser(x, 0.5), sit_estimate(network, x, 0.5, 1))
    table = diffprobe.sweep(denoiser, toy_arrays(), sigmas=0.5, baselines="untrained", metrics="icr")
    assert table["value"].nunique() == 2
    with pytest.raises(InputError, match="first argument"):
        diffprobe.wrap(network, SHAPE, "sit", call=lambda module, x, t: network(x, t, torch.ones(len(x)).long()))


def test_an_edited_call_is_not_served_from_the_cache():
    network, values = PublishedDiT(), []
    for label in (0, 1):
        call = lambda module, x, t, label=label: module(x, t, torch.full((len(x),), label))  # noqa: E731
        denoiser = diffprobe.wrap(network, SHAPE, "sit", call=call)
        values.append(diffprobe.sweep(denoiser, toy_arrays(), sigmas=0.5, metrics="icr")["value"].item())
    assert values[0] != values[1]


def test_a_signature_that_does_not_fit_names_the_remedy():
    with pytest.raises(InputError, match="null_condition"):
        diffprobe.wrap(PublishedDiT(rows=3), SHAPE, "sit")
    with pytest.raises(InputError, match="call=lambda"):
        diffprobe.wrap(nn.Conv2d(3, 3, 1), SHAPE, "sit")
    with pytest.raises(InputError, match="encoder_hidden_states"):
        diffprobe.wrap(text_unet(), (4, 4, 4), "ddpm")


def test_a_diffusers_unet_gives_what_load_gives():
    network = unet()
    diffusers.DDPMPipeline(network, diffusers.DDPMScheduler()).save_pretrained("model")
    options = {"timesteps": 100, "layers": ["all", "up_blocks.0", "down_blocks.1"], "metrics": "icr", "precision": 32}
    wrapped = diffprobe.sweep(diffprobe.wrap(network, SHAPE, "ddpm"), toy_arrays(), **options)
    loaded = diffprobe.sweep("model", toy_arrays(), **options)
    assert wrapped["layer"].tolist() == loaded["layer"].tolist() and {"up_blocks.0", "down_blocks.1"} < set(
        loaded["layer"]
    )
    assert wrapped["value"].tolist() == pytest.approx(loaded["value"].tolist(), abs=1e-4)


class Hourglass(nn.Module):
    """Its decoder starts at the lowest resolution."""

    def __init__(self, middle):
        super().__init__()
        self.a = nn.ModuleList([nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 2, 2)])
        self.add_module(middle, nn.Conv2d(4, 4, 1))
        self.c = nn.ModuleList([nn.Conv2d(4, 4, 1), nn.ConvTranspose2d(4, 3, 2, 2)])
        self.order = [*self.a, getattr(self, middle), *self.c]

    def forward(self, x, t):
        for layer in self.order:
            x = layer(x)
        return x


@pytest.mark.parametrize("middle", ["mid_block", "bottleneck", "b"])
def test_the_bottleneck_is_the_middle_and_no_part_of_the_decoder(middle):
    denoiser = diffprobe.wrap(Hourglass(middle), SHAPE, "edm")
    assert denoiser.layers == ["a.0", "a.1", middle, "c.0", "c.1"] and denoiser.bottleneck == middle
