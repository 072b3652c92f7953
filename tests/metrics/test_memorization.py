import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors

from diffprobe.datasets.splits import whole_split
from diffprobe.metrics.memorization import PixelRule, nearest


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
    rule = PixelRule(whole_split("train", bank), mirrored=True)
    assert rule(copies).copied.all()
    assert not rule(torch.randn(40, 3, 8, 8)).copied.any()
    assert nearest(images[:1], bank.split(16), 2)[0][0, 1] > 5  # a duplicate in another chunk is not the second
