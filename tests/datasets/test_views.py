import pytest
import torch
from scipy import stats

from diffprobe.datasets.views import _crop_and_flip, augmented


def test_a_view_belongs_to_its_sample_and_key():
    x, ids = torch.rand(6, 3, 8, 12) * 2 - 1, torch.arange(6)
    views = augmented(x, ids, 0, "a")
    assert views.shape == x.shape and views.abs().max() <= 1
    torch.testing.assert_close(augmented(x[[4, 1]], ids[[4, 1]], 0, "a"), views[[4, 1]])
    assert (augmented(x, ids, 0, "b") - views).flatten(1).abs().mean(1).min() > 0.05
    vectors = torch.randn(6, 5)
    assert torch.equal(augmented(vectors, ids, 0), vectors)


def test_crops_keep_30_to_100_percent_and_half_are_mirrored():
    # Each pixel holds its own coordinates. Colour changes would hide them, so the crop is looked at alone.
    line = (torch.arange(64) + 0.5) / 64
    coordinates = torch.stack(torch.meshgrid(line, line, indexing="xy")).expand(2000, 2, 64, 64)
    crops = _crop_and_flip(coordinates, torch.rand(2000, 5))
    width = (crops[:, 0, 0, 48] - crops[:, 0, 0, 16]) * 2
    height = (crops[:, 1, 48, 0] - crops[:, 1, 16, 0]) * 2
    area, aspect = width.abs() * height, width.abs() / height
    assert [area.min(), area.max(), area.median()] == pytest.approx([0.3, 1, 0.65], abs=0.03)
    assert [aspect.min(), aspect.max()] == pytest.approx([3 / 4, 4 / 3], abs=0.01)
    assert (width < 0).float().mean() == pytest.approx(0.5, abs=0.04)


def test_brightness_changes_by_up_to_40_percent():
    grey = torch.zeros(2000, 3, 4, 4)
    factors = augmented(grey, torch.arange(2000), 0).mean((1, 2, 3)) + 1
    assert stats.kstest(factors, stats.uniform(0.6, 0.8).cdf).pvalue > 0.01
