import numpy as np
import pytest
import torch
from scipy import linalg
from torch import nn

import diffprobe
from diffprobe.metrics.icr import icr


def test_with_many_samples_it_follows_the_generalised_eigenvalues():
    views = (torch.randn(8000, 5) + 0.5 * torch.randn(3, 8000, 5)) @ (torch.eye(5) + 0.2 * torch.randn(5, 5))
    shared = views.mean(0)
    covariances = (np.cov(x.T, bias=True) for x in (shared, (views - shared).flatten(0, 1)))
    assert icr(views, ridge=0).value == pytest.approx(1 / (1 + linalg.eigvalsh(*covariances).mean()), rel=2e-3)
    assert 0 < icr(torch.cat([views, views, 0 * views], 2)).value < 1


def test_features_that_never_change_or_that_no_view_changes():
    assert [icr(views).value for views in (torch.zeros(2, 20, 3), torch.randn(1, 20, 3).expand(2, -1, -1))] == [1, 0]


@pytest.mark.parametrize(("width", "size"), [(8, 600), (256, 60), (256, 600)])
def test_it_depends_neither_on_the_width_nor_on_the_sample_count(width, size):
    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Identity()

        def forward(self, x, c_noise):
            return self.layer(x)

    # Unit variance, and noise of unit variance: Cov s = 1.5 and Cov xi = 0.5.
    model = diffprobe.wrap(Plain(), (width,), "x0", layouts={"layer": "BC"})
    row = diffprobe.sweep(model, {"x_train": torch.randn(600, width)}, sigmas=1, metrics="icr", icr_size=size).iloc[0]
    assert row["value"] == pytest.approx(0.25, abs=0.015) and row["n"] == size
