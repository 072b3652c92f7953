import ot
import pytest
import torch
from diffprobe.metrics.distances import linear_cka, sliced_wasserstein, unit_directions


def test_swd_agrees_with_pot():
    a, b, directions = torch.randn(300, 40), 1.5 * torch.randn(300, 40) + 0.3, unit_directions(40)
    expected = ot.sliced_wasserstein_distance(a.numpy(), b.numpy(), projections=directions.T.numpy()) ** 2
    assert sliced_wasserstein(a, b, directions) == pytest.approx(expected, rel=1e-4)


def test_cka_is_the_normalised_hsic():
    a, b, centre = torch.randn(50, 6), torch.randn(50, 9), torch.eye(50) - 1 / 50
    k, m = (centre @ x @ x.T @ centre for x in (a, b))
    assert linear_cka(a, b) == pytest.approx(float((k * m).sum() / k.norm() / m.norm()), rel=1e-4)
    assert linear_cka(a, 3 * a @ torch.linalg.qr(torch.randn(6, 6)).Q + 1) == pytest.approx(1)
