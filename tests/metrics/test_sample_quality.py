from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import fit, results, small_denoiser, small_encoder, toy_arrays, toy_images, write_config
from torch import nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import KernelInceptionDistance

import diffprobe
from diffprobe import InputError
from diffprobe.loading.pretrained_encoders import load_inception
from diffprobe.metrics import generated
from diffprobe.metrics.distances import _frechet, frechet_distance, kernel_distance

BOTH = ["frechet_distance", "kernel_distance"]


def test_the_frechet_distance_of_two_gaussians():
    scales = torch.tensor([0.5, 1, 2])
    estimate = frechet_distance(scales * torch.randn(20000, 3) + 0.4, torch.randn(30000, 3))
    assert estimate.low < 3 * 0.4**2 + float((scales - 1).square().sum()) < estimate.high < estimate.low + 0.2


def test_the_kernel_distance_of_two_gaussians():
    """In one dimension, the kernel 1 + 3 xy + 3 (xy)^2 + (xy)^3 compares the first three moments."""
    estimate = kernel_distance(0.5 * torch.randn(3000, 1) + 1, 0.5 * torch.randn(2000, 1))
    assert estimate.low < 3 * 1**2 + 3 * 1**2 + 1.75**2 < estimate.high < estimate.low + 3


@pytest.mark.parametrize("width", [3, 40])
def test_a_samples_influence_is_the_slope_in_its_weight(width):
    a, b = torch.randn(2, 30, width, dtype=torch.float64)
    b = 2 * b[:20] + 1
    weights = torch.ones(30, dtype=torch.float64, requires_grad=True)
    mean = weights @ a / weights.sum()
    centred = (a - mean) * (weights / weights.mean() / 29).sqrt()[:, None]
    cross = centred @ (b - b.mean(0)).T / 19**0.5
    ((mean - b.mean(0)).square().sum() + centred.square().sum() - 2 * torch.linalg.svdvals(cross).sum()).backward()
    _, (influence, _) = _frechet(a, b)
    torch.testing.assert_close(influence - influence.mean(), 30 * weights.grad, atol=0.04 * influence.std(), rtol=0.04)


@pytest.mark.filterwarnings("ignore:Metric `Kernel")
def test_a_sweep_agrees_with_torchmetrics_and_samples_once(monkeypatch):
    drawn = []
    generate = generated.generate
    monkeypatch.setattr(generated, "generate", lambda *given: drawn.append(generate(*given)) or drawn[-1])
    model, encoder, arrays = small_denoiser(), small_encoder(), toy_arrays(40)
    options = {"encoder": encoder, "samples": 40}
    diffprobe.sweep(model, arrays, "out", metrics=["generalization_score", BOTH[0]], cache=True, **options)
    table = diffprobe.sweep(model, arrays, "out", metrics=BOTH, **options)
    (samples,) = drawn

    class Features(nn.Module):
        num_features = 12

        def forward(self, images):
            return encoder.network(images / 127.5 - 1).mean((2, 3)).double()

    expected = []
    for meter in (FrechetInceptionDistance(Features()), KernelInceptionDistance(Features(), 2, 40)):
        meter.update(((samples + 1) * 127.5).round(), real=False)
        meter.update((toy_images(arrays, "train") + 1) * 127.5, real=True)
        expected.append(np.ravel(meter.compute())[0].item())
    np.testing.assert_allclose(table["value"], expected, rtol=1e-3)
    assert table["note"].eq("40 generated against 40 training samples, by reference").all() and table["n"].eq(40).all()


def test_quality_improves_as_a_run_trains_and_shares_the_samples(cli, monkeypatch):
    counts = []
    generate = generated.generate
    monkeypatch.setattr(generated, "generate", lambda *given: counts.append(given[1]) or generate(*given))
    dark = {key: value // 4 if "images" in key else value for key, value in toy_arrays().items()}
    np.savez("toy.npz", **dark)
    each = {"samples": 12, "every_n_steps": 12}
    model = {"lr": 1e-2, "warmup_samples": 0, "ema_half_life": None}
    changes = {"quality": each | {"encoder": "pixels"}, "generalization": each, "probe": None, "csnr": None}
    write_config(changes=changes | {"model.init_args": model, "trainer.max_epochs": 6})
    assert "12 generated against 12 training samples" in fit(cli)
    for metric in BOTH:
        first, last = results("run").query(f"metric == {metric!r}")["value"]
        assert last < first
    assert counts == [12, 12] and Path("run/history.png").exists()
    with pytest.raises(InputError, match="leave resolution out"):
        diffprobe.sweep("run", resolution=16, metrics=BOTH, encoder="pixels")


@pytest.mark.slow
def test_inception_is_run_as_torch_fidelity_runs_it(monkeypatch):
    """With random weights in place of the download."""
    from torch_fidelity import feature_extractor_inceptionv3 as inception

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *given, **options: None)
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *given: None)
    encoder = load_inception()
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    images = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8)
    torch.testing.assert_close(encoder.features(images)["pool"], encoder.network(images)[0])
    table = diffprobe.sweep(small_denoiser(), toy_arrays(), metrics=BOTH[1], encoder=encoder, samples=4)
    assert table["encoder"].item() == "inception" and np.isfinite(table["value"].item())
