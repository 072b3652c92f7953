import numpy as np
import pandas as pd
import pytest
import torch
from helpers import UNET, fit, results, toy_arrays, write_config
from torch import nn
from torch.jit._script import script

import diffprobe
from diffprobe.datasets.named import read_digits
from diffprobe.denoisers import EmpiricalDenoiser
from diffprobe.networks import DDPMpp


def copier_of(images):
    return EmpiricalDenoiser(torch.from_numpy(np.ascontiguousarray(images)).permute(0, 3, 1, 2) / 127.5 - 1)


def score(denoiser, arrays, **options):
    return diffprobe.sweep(denoiser, arrays, metrics="generalization_score", **options).iloc[0]


def test_copies_of_training_images_score_0_and_new_images_of_their_kind_1():
    arrays = toy_arrays(test=200)
    images = arrays["train_images"][:20]
    arrays |= {"train_images": np.concatenate([images] * 12 + [images[:, :, ::-1]]), "train_labels": np.arange(260) % 3}
    rows = [score(copier_of(arrays[key]), arrays, samples=50) for key in ("train_images", "test_images")]
    assert [row["value"] for row in rows] == [0, 1] and all(pd.isna(row["note"]) for row in rows)


def test_an_sscd_file_is_used_with_its_threshold():
    script(nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.InstanceNorm2d(3), nn.Flatten())).save("sscd.pt")
    arrays = toy_arrays(9, 60)
    options = {"samples": 8, "descriptor": "sscd.pt"}
    assert [score(copier_of(arrays[key]), arrays, **options)["value"] for key in ("train_images", "test_images")] == [
        0,
        1,
    ]


@pytest.mark.parametrize("kind", ["edm", "vp", "grey", "mean image"])
def test_samples_that_resemble_nothing_do_not_generalize(kind):
    if kind in ("edm", "vp"):
        model = diffprobe.wrap(DDPMpp((1, 8, 8), **UNET), (1, 8, 8), kind)
    else:
        mean = read_digits().train.samples().mean(0, keepdim=True)
        model = EmpiricalDenoiser(mean * (kind == "mean image"))
    row = score(model, "digits", samples=32)
    assert row["value"] == row["validation"] == 0 and "do not resemble" in row["note"]


@pytest.mark.parametrize("count", [8, 64, 300])
def test_held_out_real_images_generalize(count):
    row = score(EmpiricalDenoiser(read_digits().test.samples()), "digits", samples=count)
    assert row["value"] > 0.95


def test_the_score_belongs_to_the_training_data_and_refuses_changed_ones(cli):
    write_config(changes={"trainer.max_epochs": 1, "csnr": None, "generalization": {"samples": 4}})
    np.savez("other.npz", **toy_arrays(40, 20, classes=2))
    fit(cli, "--data.probe_data=other.npz")
    assert results("run").groupby("metric")["dataset"].first().to_dict() == {
        "generalization_score": "toy",
        "probe_accuracy": "other",
    }
    assert score(diffprobe.load("run"), "other.npz", samples=4)["dataset"] == "toy"
    np.savez("toy.npz", **toy_arrays(60))
    for data in (None, "toy.npz", "other.npz"):
        with pytest.raises(diffprobe.InputError, match="toy are others or have changed"):
            score(diffprobe.load("run"), data, samples=4)
