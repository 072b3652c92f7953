import sys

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


def test_classes_and_samples_can_be_taken_a_few_at_a_time(monkeypatch):
    posterior, labels = torch.randn(40, 12), torch.arange(40) % 5
    bases = torch.linalg.qr(torch.randn(5, 12, 2)).Q
    expected = csnr(posterior, labels, bases).value
    monkeypatch.setattr(sys.modules[csnr.__module__], "_MOST_VALUES_AT_ONCE", 50)
    assert csnr(posterior, labels, bases).value == pytest.approx(expected, rel=1e-9)
