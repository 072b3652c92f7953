import numpy as np
import ot
import pytest
import torch
from scipy import linalg, stats
from sklearn.neighbors import NearestNeighbors

from diffprobe.metrics.csnr import class_basis, csnr
from diffprobe.metrics.curves import describe_curve
from diffprobe.metrics.distances import linear_cka, sliced_wasserstein, unit_directions
from diffprobe.metrics.icr import icr
from diffprobe.metrics.memorization import nearest, pixel_copies
from diffprobe.metrics.uncertainty import jackknife, proportion


def test_swd_agrees_with_pot():
    a, b, directions = torch.randn(300, 40), 1.5 * torch.randn(300, 40) + 0.3, unit_directions(40)
    expected = ot.sliced_wasserstein_distance(a.numpy(), b.numpy(), projections=directions.T.numpy()) ** 2
    assert sliced_wasserstein(a, b, directions) == pytest.approx(expected, rel=1e-4)


def test_cka_is_the_normalised_hsic():
    a, b, centre = torch.randn(50, 6), torch.randn(50, 9), torch.eye(50) - 1 / 50
    k, m = (centre @ x @ x.T @ centre for x in (a, b))
    assert linear_cka(a, b) == pytest.approx(float((k * m).sum() / k.norm() / m.norm()), rel=1e-4)
    assert linear_cka(a, 3 * a @ torch.linalg.qr(torch.randn(6, 6)).Q + 1) == pytest.approx(1)


def test_icr_follows_the_generalised_eigenvalues():
    views = (torch.randn(400, 5) + 0.5 * torch.randn(3, 400, 5)) @ (torch.eye(5) + 0.2 * torch.randn(5, 5))
    shared = views.mean(0)
    covariances = (np.cov(x.T, bias=True) for x in (shared, (views - shared).flatten(0, 1)))
    assert icr(views, ridge=0) == pytest.approx(1 / (1 + linalg.eigvalsh(*covariances).mean()), rel=1e-4)
    assert 0 < icr(torch.cat([views, views, 0 * views], 2)) < 1


def test_csnr_is_a_ratio_of_means():
    posterior, bases = torch.tensor([[3.0, 1], [2, 1]]), torch.eye(2)[:, :, None]
    assert csnr(posterior, torch.tensor([0, 1]), bases).value == pytest.approx((9 + 1) / (1 + 4))


def test_class_basis_spans_the_top_singular_vectors():
    x = torch.randn(600, 400) * 0.9 ** torch.arange(400.0) + 0.1
    top, basis = np.linalg.svd(x.numpy())[2][:5], class_basis(x).numpy()
    np.testing.assert_allclose(basis @ basis.T, top.T @ top, atol=1e-3)


def test_nearest_agrees_with_scikit_learn():
    queries, bank = torch.randn(40, 48), torch.randn(500, 48)
    distances, rows = nearest(queries, bank.split(70), 3)
    expected = NearestNeighbors(n_neighbors=3).fit(bank).kneighbors(queries)
    np.testing.assert_allclose(distances, expected[0], rtol=1e-4)
    assert (rows.numpy() == expected[1]).all()


def test_duplicates_and_mirrors_hide_no_copy():
    images = torch.randn(20, 3, 8, 8)
    bank = torch.cat([images[:5]] * 30 + [images, images[5:10].flip(-1), images[10:15] + 0.01])
    copies = torch.cat([images, images.flip(-1)]) + 0.05 * torch.randn(40, 3, 8, 8)
    assert pixel_copies(nearest(copies, bank.split(16), 8, mirrored=True)[0]).all()
    assert not pixel_copies(nearest(torch.randn(40, 3, 8, 8), bank.split(16), 8, mirrored=True)[0]).any()


def test_intervals_match_closed_forms():
    estimate = proportion(torch.arange(400) < 300)
    assert (estimate.low, estimate.high) == pytest.approx(
        tuple(stats.binomtest(300, 400).proportion_ci(method="wilson"))
    )
    assert estimate.replicates.std() == pytest.approx((0.75 * 0.25 / 400) ** 0.5, rel=0.15)
    x = torch.randn(4000)
    assert jackknife(lambda rows: float(x[rows].mean()), 4000, 100).replicates.std() == pytest.approx(
        4000**-0.5, rel=0.2
    )


def shape_of(accuracies, count):
    estimates = [proportion(torch.rand(count) < share) for share in accuracies]
    return describe_curve(np.array([e.value for e in estimates]), np.stack([e.replicates for e in estimates]), 0.02)


@pytest.mark.parametrize(
    ("accuracies", "count", "shape"),
    [
        ([0.5, 0.7, 0.8, 0.6], 2000, "unimodal"),
        ([0.5, 0.6, 0.7, 0.8], 2000, "rising"),
        ([0.7, 0.7, 0.6, 0.4], 40000, "falling"),
        ([0.7, 0.7, 0.7], 40000, "flat"),
        ([0.7, 0.72, 0.7], 100, "inconclusive"),
        ([0.5, 0.8, 0.5, 0.8, 0.5], 2000, "inconclusive"),
    ],
)
def test_curve_shapes(accuracies, count, shape):
    assert shape_of(accuracies, count).shape == shape


def test_a_hump_that_is_not_significant_is_not_called_falling():
    values = np.array([0.70, 0.73, 0.5])
    replicates = values[:, None] + 0.012 * np.random.default_rng(0).standard_normal((3, 200))
    assert describe_curve(values, replicates, 0.02).shape == "inconclusive"


def test_noise_is_rarely_given_a_shape():
    assert sum(shape_of([0.6] * 8, 300).shape != "inconclusive" for _ in range(100)) <= 10
