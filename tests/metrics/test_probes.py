import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from diffprobe.metrics import decorrelation, logistic
from diffprobe.metrics.neighbours import most_similar
from diffprobe.metrics.probes import knn_probe, linear_probe, mlp_probe
from diffprobe.metrics.standardiser import Standardiser


@pytest.fixture(scope="module")
def digits():
    x, y = load_digits(return_X_y=True)
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y)


@pytest.mark.parametrize(("count", "c"), [(1000, 0.01), (1000, 1.0), (40, 0.1)])
def test_probe_reaches_scikit_learns_optimum(digits, count, c):
    x, y = digits
    rows = torch.cat([torch.arange(count), (y == 3).nonzero()[: count // 10, 0]])  # unbalanced
    scaler = StandardScaler().fit(x[rows].double())
    expected = LogisticRegression(alpha=1 / c, tol=1e-9, max_iter=5000).fit(scaler.transform(x[rows].double()), y[rows])
    found = linear_probe(x[rows], y[rows], 10, c=c).logits(x[rows]).softmax(1)
    np.testing.assert_allclose(found, expected.predict_proba(scaler.transform(x[rows].double())), atol=3e-3)


def test_search_finds_a_good_penalty_for_noisy_features():
    y = torch.arange(3000) % 5
    x = torch.randn(3000, 200) + 0.1 * torch.randn(5, 200)[y]
    probe = linear_probe(x[:400], y[:400], 5)
    scores = [
        LogisticRegression(alpha=1 / c).fit(x[:400], y[:400]).score(x[400:], y[400:]) for c in (1e-3, 1e-2, 1e-1, 1)
    ]
    assert (probe.logits(x[400:]).argmax(1) == y[400:]).float().mean() > max(scores) - 0.015 > scores[-1]


def test_copies_share_a_fold_and_so_do_not_weaken_the_penalty():
    y, x = (torch.arange(100) % 2).repeat(5), torch.randn(100, 150).repeat(5, 1)
    assert linear_probe(x, y, 2, groups=torch.arange(100).repeat(5)).c < 0.01 < 1 < linear_probe(x, y, 2).c


def test_constant_features_give_the_class_prior():
    y = (torch.arange(100) < 70).long()
    prior = linear_probe(torch.full((100, 4), 0.1), y, 2).logits(torch.rand(1, 4)).softmax(1)
    assert prior[0].tolist() == pytest.approx([0.3, 0.7], abs=1e-3)


def test_dead_features_change_nothing(digits):
    x, y = digits[0][:600], digits[1][:600]
    padded = torch.cat([torch.zeros(600, 90), x], 1)[:, torch.randperm(154)]
    torch.testing.assert_close(
        linear_probe(padded, y, 10).logits(padded), linear_probe(x, y, 10).logits(x), atol=0.05, rtol=0
    )


def test_knn_votes_are_scikit_learns(digits):
    x, y = digits
    scaler = StandardScaler().fit(x[:1000])
    peer = KNeighborsClassifier(20, metric="cosine").fit(scaler.transform(x[:1000]), y[:1000])
    votes = knn_probe(x[:1000], y[:1000], 10).logits(x[1000:]).round()
    assert (votes.numpy() == np.round(20 * peer.predict_proba(scaler.transform(x[1000:])))).mean() > 0.999


def test_mlp_probe_learns_what_no_line_separates():
    x = torch.randn(2000, 2)
    y = (x[:, 0] * x[:, 1] > 0).long()
    assert (mlp_probe(x[:1500], y[:1500], 2).logits(x[1500:]).argmax(1) == y[1500:]).float().mean() > 0.95


@pytest.mark.parametrize("count", [50, 200])
def test_wide_features_reach_the_optimum_from_their_leading_directions_alone(digits, monkeypatch, count):
    x, y = (part[:count] for part in digits)
    monkeypatch.setattr(decorrelation, "_MOST_EIGENVECTORS", 8)
    monkeypatch.setattr(decorrelation, "_LEADING_DIRECTIONS", 8)
    scaled = StandardScaler().fit_transform(x.double())
    expected = LogisticRegression(alpha=10, tol=1e-9, max_iter=5000).fit(scaled, y)
    assert decorrelation.decorrelated(x, Standardiser(x))[1].count == 8 + 64
    np.testing.assert_allclose(linear_probe(x, y, 10, c=0.1)(x).softmax(1), expected.predict_proba(scaled), atol=3e-3)


def test_a_probe_that_takes_its_samples_in_blocks_is_the_same(digits, monkeypatch):
    x, y = digits
    whole = linear_probe(x, y, 10)
    monkeypatch.setattr(logistic, "_FEWEST_ROWS", 250)
    monkeypatch.setitem(logistic._MOST_LOGITS, "cpu", 1)
    in_blocks = linear_probe(x, y, 10)
    assert in_blocks.c == whole.c
    np.testing.assert_allclose(in_blocks(x).softmax(1), whole(x).softmax(1), atol=5e-3)


@pytest.mark.parametrize("size", [3, 700, 2**14 + 5, 2**15 + 2**10])
def test_the_most_similar_are_those_of_a_full_sort(size):
    queries, bank = torch.randn(9, 6), torch.randn(size, 6)
    expected = (queries @ bank.T).sort(descending=True)
    values, rows = most_similar(queries, bank, 3)
    assert torch.equal(rows, expected.indices[:, :3])
    torch.testing.assert_close(values, expected.values[:, :3])
