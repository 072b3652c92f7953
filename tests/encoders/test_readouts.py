from pathlib import Path

import pytest
import torch
import transformers
from helpers import small_denoiser, toy_arrays
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import diffprobe
from diffprobe import InputError, Layout, Readout
from diffprobe.encoders.readouts import READOUTS


@pytest.fixture(params=[0, 4], ids=["class token", "class and register tokens"])
def vit(request):
    import timm

    sizes = {"img_size": (8, 12), "patch_size": 2, "embed_dim": 24, "depth": 2, "num_heads": 2}
    return timm.models.VisionTransformer(reg_tokens=request.param, **sizes).eval()


@torch.no_grad()
def test_tokens_are_read_as_timm_reads_them(vit):
    encoder, x = diffprobe.wrap_encoder(vit, (3, 8, 12), layers=["blocks.0", "blocks.1"]), torch.randn(3, 3, 8, 12)
    maps, extra = vit.forward_intermediates(x, [1], return_prefix_tokens=True, intermediates_only=True)[0]
    expected = {"none": maps, "mean": maps.mean((2, 3)), "max": maps.amax((2, 3)), "cls": extra[:, 0]}
    for readout, features in expected.items():
        found = encoder.features(x, layers="blocks.*", readout=readout)
        assert list(found) == ["blocks.0", "blocks.1"]
        torch.testing.assert_close(found["blocks.1"], features, atol=1e-5, rtol=1e-4)


def test_the_class_token_of_dinov2_is_its_pooled_output(hub_model):
    network = transformers.AutoModel.from_pretrained(hub_model("facebook/dinov2-small", "model.safetensors"))
    encoder, x = diffprobe.wrap_encoder(network, (3, 56, 56), layers=["layernorm"]), torch.randn(2, 3, 56, 56)
    assert encoder.layouts["layernorm"] == Layout("BTC", leading=1, grid=(4, 4))
    torch.testing.assert_close(encoder.features(x, readout="cls")["layernorm"], network(x).pooler_output.detach())


def test_rows_of_pixels_as_tokens_are_all_positions():
    class Rows(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Linear(10, 4)

        def forward(self, x):
            return self.embed(x[:, 0])

    network, x = Rows(), torch.randn(3, 1, 10, 10)  # ten tokens are not nine patches and a class token
    encoder = diffprobe.wrap_encoder(network, (1, 10, 10))
    torch.testing.assert_close(encoder.features(x)["embed"], network(x).mean(1).detach())
    assert encoder.features(x, readout="none")["embed"].shape == (3, 4, 10)
    with pytest.raises(InputError, match="needs a class token"):
        encoder.features(x, readout="cls")
    named = diffprobe.wrap_encoder(network, (1, 10, 10), layouts={"embed": Layout("BTC", leading=1)})
    torch.testing.assert_close(named.features(x, readout="cls")["embed"], network(x)[:, 0].detach())


@given(st.permutations("BCHW"))
def test_every_order_of_axes_gives_the_same_features(order):
    maps, axes = torch.arange(120.0).view(2, 3, 4, 5), "".join(order)
    output = maps.permute(*["BCHW".index(letter) for letter in axes])
    assert torch.equal(READOUTS["mean"](output, Layout(axes)), maps.mean((2, 3)))
    assert torch.equal(READOUTS["max"](output, Layout(axes)), maps.amax((2, 3)))


def test_an_own_readout_cannot_change_the_forward_pass():
    def erasing(maps):
        return maps.zero_().flatten(1)

    denoiser, x = small_denoiser(), torch.randn(2, 3, 8, 8)
    taps = denoiser.taps(["all"], [erasing, "mean"])
    assert torch.equal(denoiser.run(x, 0.3, taps, posterior=True).posterior, denoiser(x, 0.3))


@pytest.mark.parametrize(
    ("readout", "cause"),
    [
        (lambda maps: maps.flatten(1), "Readout\\(name, function\\)"),
        (Readout("mean", torch.clone), "name of a shipped readout"),
        (Readout("total", torch.sum), "must map \\(2, 16, 4, 4\\)"),
    ],
)
def test_a_bad_readout_is_named(readout, cause):
    with pytest.raises(InputError, match=cause):
        diffprobe.sweep(small_denoiser(), toy_arrays(), "out", readouts=readout)
    assert not Path("out").exists()
