from pathlib import Path

import pytest
import torch
from helpers import small_denoiser, toy_arrays, toy_images
from torch import nn

import diffprobe
from diffprobe import InputError


def test_features_are_those_of_a_hook_and_leave_the_module_as_it_was():
    denoiser, arrays, seen = small_denoiser().train(), toy_arrays(), []
    x = toy_images(arrays)
    found = denoiser.features(x, 0.5, ["bottleneck", "dec.*_up"], "none", batch_size=5)
    assert list(found) == ["enc.4x4_block0", "dec.8x8_up"] and denoiser.network.training
    denoiser.network.dec["8x8_up"].register_forward_hook(lambda module, inputs, output: seen.append(output.detach()))
    denoiser.network.eval()(x / 0.5**0.5, torch.tensor([0.5]).log() / 4)
    torch.testing.assert_close(found["dec.8x8_up"], seen[0], atol=1e-5, rtol=1e-4)
    assert not found["dec.8x8_up"].requires_grad
    as_bytes = arrays["test_images"].transpose(0, 3, 1, 2)
    torch.testing.assert_close(denoiser.features(as_bytes, 0.5), denoiser.features(x, 0.5))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sigma": None}, "give sigma"),
        ({"images": torch.zeros(3, 8, 8)}, "shape \\(B, 3, 8, 8\\)"),
        ({"images": torch.full((1, 3, 8, 8), 255.0)}, "between -1 and 1"),
        ({"layers": "mid*"}, "unknown layer"),
        ({"layer": "all"}, "did you mean 'layers'"),
        ({"condition": 1}, "not conditional"),
    ],
)
def test_features_name_a_mistake(arguments, cause):
    with pytest.raises(InputError, match=cause):
        small_denoiser().features(**{"images": torch.zeros(1, 3, 8, 8), "sigma": 0.1} | arguments)


def test_a_plain_encoder_is_swept_without_noise_levels(cli):
    network = nn.Sequential(nn.Conv2d(3, 6, 1), nn.Conv2d(6, 6, 2, 2))
    encoder = diffprobe.wrap_encoder(network, (3, 8, 8), name="plain")
    table = diffprobe.sweep(encoder, toy_arrays(), "out", layers="all", baselines="untrained", export=True)
    assert len(table) == 4 and table["sigma"].isna().all() and table["value"].min() > 0.8
    assert Path("out/layers_probe_accuracy_clean.png").exists() and Path("out/features/clean_1.npz").exists()
    cli("report", "out")
    for options in ({"sigmas": 0.1}, {"inputs": "noisy"}, {"metrics": "csnr"}, {"metrics": "generalization_score"}):
        with pytest.raises(InputError, match="denoiser"):
            diffprobe.sweep(encoder, toy_arrays(), **options)
