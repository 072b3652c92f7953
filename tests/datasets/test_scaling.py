import pytest
import torch
from helpers import small_denoiser, toy_arrays
from torch.nn import functional as F

import diffprobe
from diffprobe.datasets import scaling
from diffprobe.datasets.splits import whole_split


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("size", [(12, 12), (10, 20)])
def test_images_that_are_enlarged_as_they_are_read_have_the_fingerprint_of_those_enlarged_at_once(dtype, size):
    images = torch.randint(256, (9, 1, 6, 6), dtype=torch.uint8) if dtype == torch.uint8 else torch.rand(9, 1, 6, 6)
    lazy = whole_split("train", scaling.in_three_channels(scaling.stored_at(images, size))).take(slice(2, 7))
    eager = whole_split("train", scaling.resized(images, size).expand(-1, 3, -1, -1)).take(slice(2, 7))
    assert isinstance(lazy.storage, scaling.Enlarged) and lazy.shape == (3, *size)
    assert torch.equal(lazy.samples(), eager.samples()) and lazy.fingerprint == eager.fingerprint


def test_only_the_images_that_a_sweep_uses_are_enlarged(monkeypatch):
    def counted(images, *given, **options):
        if options.get("mode") == "bicubic":
            scaled.append(len(images))
        return interpolate(images, *given, **options)

    interpolate, scaled = F.interpolate, []
    monkeypatch.setattr(F, "interpolate", counted)
    options = {"sigmas": 0.1, "resolution": 16, "probe_size": 30, "test_size": 15, "icr_size": 10}
    diffprobe.sweep(small_denoiser(shape=(3, 16, 16)), toy_arrays(3000, 600), **options)
    assert 45 <= sum(scaled) < 400
