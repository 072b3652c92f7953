import numpy as np
import pytest
import torch
from scipy import linalg

from diffprobe.metrics.icr import icr


def test_icr_follows_the_generalised_eigenvalues():
    views = (torch.randn(400, 5) + 0.5 * torch.randn(3, 400, 5)) @ (torch.eye(5) + 0.2 * torch.randn(5, 5))
    shared = views.mean(0)
    covariances = (np.cov(x.T, bias=True) for x in (shared, (views - shared).flatten(0, 1)))
    assert icr(views, ridge=0) == pytest.approx(1 / (1 + linalg.eigvalsh(*covariances).mean()), rel=1e-4)
    assert 0 < icr(torch.cat([views, views, 0 * views], 2)) < 1
