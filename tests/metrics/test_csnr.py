import numpy as np
import pytest
import torch

from diffprobe.metrics.csnr import class_basis, csnr


def test_csnr_is_a_ratio_of_means():
    posterior, bases = torch.tensor([[3.0, 1], [2, 1]]), torch.eye(2)[:, :, None]
    assert csnr(posterior, torch.tensor([0, 1]), bases).value == pytest.approx((9 + 1) / (1 + 4))


def test_class_basis_spans_the_top_singular_vectors():
    x = torch.randn(600, 400) * 0.9 ** torch.arange(400.0) + 0.1
    top, basis = np.linalg.svd(x.numpy())[2][:5], class_basis(x).numpy()
    np.testing.assert_allclose(basis @ basis.T, top.T @ top, atol=1e-3)
