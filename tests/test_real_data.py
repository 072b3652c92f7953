"""Real images and pretrained models. Each test skips if its data or model is absent."""

from dataclasses import replace

import diffusers
import numpy as np
import pytest
import torch
from helpers import results

import diffprobe
from diffprobe.datasets import DataSpec
from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.denoisers import EmpiricalDenoiser
from diffprobe.encoders import Pixels
from diffprobe.metrics import GeneralizationScore, MetricContext
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.ranks import Ranks

CIFAR = "cifar-10-batches-py"


@pytest.mark.slow
def test_the_pretrained_ddpm_gives_the_reference_accuracy(real_data, hub_model):
    real_data(CIFAR)
    model = hub_model("google/ddpm-cifar10-32", "diffusion_pytorch_model.safetensors")
    table = diffprobe.sweep(model, "cifar10", timesteps=[10], probe_size=2000, test_size=1000)
    assert table["value"].item() == pytest.approx(0.742, abs=0.025)


@pytest.mark.slow
@pytest.mark.all_conventions
def test_the_pretrained_ddpm_is_stopped_in_a_wrong_convention(real_data, hub_model):
    real_data(CIFAR)
    model = hub_model("google/ddpm-cifar10-32", "diffusion_pytorch_model.safetensors")
    network = diffusers.UNet2DModel.from_pretrained(model)
    options = {"data": "cifar10", "sigmas": 0.1, "probe_size": 60, "test_size": 30}
    with pytest.raises(diffprobe.InputError, match="use ddpm"):
        diffprobe.sweep(diffprobe.wrap(network, (3, 32, 32), "edm"), **options)
    wrapped = diffprobe.sweep(diffprobe.wrap(network, (3, 32, 32), "ddpm"), **options)
    assert wrapped["value"].tolist() == diffprobe.sweep(model, **options)["value"].tolist()


@pytest.mark.parametrize("descriptor", ["pixels", pytest.param("timm/resnet18.a1_in1k", marks=pytest.mark.slow)])
def test_generalization_controls(real_data, hub_model, descriptor):
    real_data(CIFAR)
    if descriptor != "pixels":
        hub_model(descriptor, "model.safetensors")
    data = DataSpec("cifar10", subset_size=2000 if descriptor == "pixels" else 20).open()
    seen = data.seen.samples(slice(20))
    extractor = Extractor(EmpiricalDenoiser(torch.cat([seen, seen, seen.flip(-1)])), Ranks())
    context = MetricContext(ProbeSamples(replace(data, test=data.test.take(slice(100)))), extractor)
    metric = GeneralizationScore(30, descriptor)
    assert metric.score(context).estimate.value == 0
    unseen = data.test.samples(slice(100, 1100 if descriptor == "pixels" else 150))
    assert metric.score_samples(context, unseen).estimate.value >= (0.98 if descriptor == "pixels" else 0.9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("needed", "kind", "probe"),
    [
        ("flowers-102", "Flowers102", None),
        ("cifar100_part.npz", "Arrays", None),
        ("flowers_full_size", "ImageFolder", "flowers102"),
    ],
)
def test_a_short_fit_and_sweep(real_data, cli, needed, kind, probe):
    path = real_data(needed) / needed
    source = [] if kind == "Flowers102" else [f"--data.path={path}"]
    short = ["--max_samples=128", "--probe=null", "--generalization=null", "--trainer.default_root_dir=run"]
    cli("fit", "--config=cifar10/small", f"--data={kind}", *source, "--model.network.width=8", *short)
    data = [f"--data={probe}"] if probe else []
    cli("sweep", "run", *data, "--sigmas=[0.1]", "--probe_size=1000", "--test_size=1000", "--out=out")
    assert np.all(results("out")["ci_low"] > 0.012)  # chance is 0.01


def test_colours_alone_segment_camvid_as_in_the_reference(real_data):
    table = diffprobe.sweep(
        Pixels((3, 96, 128)), real_data("camvid") / "camvid", resolution=[48, 64], metrics="segmentation_miou"
    )
    assert table[["n", "validation_n", "probe_size"]].to_numpy().tolist() == [[233, 101, 367]]
    assert 0.108 - 0.015 < table["value"].item() < 0.15 and table["iou/sky"].item() > 0.7
