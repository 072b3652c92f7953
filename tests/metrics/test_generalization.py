import numpy as np
import torch
from helpers import small_denoiser, toy_arrays
from torch import nn

import diffprobe
from diffprobe.denoisers import EmpiricalDenoiser


def test_the_empirical_denoiser_only_copies():
    arrays = toy_arrays()
    images = arrays["train_images"][:20]
    arrays |= {"train_images": np.concatenate([images] * 12 + [images[:, :, ::-1]]), "train_labels": np.arange(260) % 3}
    memorizer = EmpiricalDenoiser(torch.from_numpy(arrays["train_images"]).permute(0, 3, 1, 2) / 127.5 - 1)
    scores = [
        diffprobe.sweep(d, arrays, metrics=["generalization_score"], samples=50)["value"][0]
        for d in (memorizer, small_denoiser())
    ]
    assert scores == [0, 1]


def test_an_sscd_file_is_used_with_its_threshold():
    torch.jit.save(
        torch.jit.script(nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.InstanceNorm2d(3), nn.Flatten())), "sscd.pt"
    )
    arrays = toy_arrays(9, 3)
    memorizer = EmpiricalDenoiser(torch.from_numpy(arrays["train_images"]).permute(0, 3, 1, 2) / 127.5 - 1)
    options = {"metrics": ["generalization_score"], "samples": 8, "descriptor": "sscd.pt"}
    assert [diffprobe.sweep(d, arrays, **options)["value"][0] for d in (memorizer, small_denoiser())] == [0, 1]
