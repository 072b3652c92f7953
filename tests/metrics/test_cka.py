import pytest
import torch

from diffprobe.metrics.cka import linear_cka


def unbiased_hsic(a, b):
    """Equation 5 of Song et al. (2012)."""
    n = len(a)
    k, m = ((x @ x.T).fill_diagonal_(0) for x in (a.double(), b.double()))
    return float((k * m).sum() + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * (k @ m).sum() / (n - 2)) / (n * (n - 3))


@pytest.mark.parametrize("width", [6, 200])
def test_it_is_the_normalised_unbiased_hsic(width):
    a = torch.randn(50, width) + 1
    b = a[:, :5] + torch.randn(50, 5)
    expected = unbiased_hsic(a, b) / (unbiased_hsic(a, a) * unbiased_hsic(b, b)) ** 0.5
    assert linear_cka(a, b).value == pytest.approx(expected, rel=1e-6)


def test_a_rotation_gives_1_and_unrelated_or_constant_features_0():
    a = torch.randn(200, 128)
    assert linear_cka(a, 3 * a @ torch.linalg.qr(torch.randn(128, 128)).Q + 1).value == pytest.approx(1)
    assert abs(linear_cka(a, torch.randn(200, 128)).value) < 0.03  # the biased formula gives 0.39
    assert linear_cka(a, 0 * a).value == 0
