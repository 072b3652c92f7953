import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from diffprobe.metrics.csnr import csnr
from diffprobe.randomness import stream
from diffprobe.theory import Mixture


def covariances(mixture):
    projectors = (mixture.bases @ mixture.bases.mT).numpy()
    return projectors + mixture.delta**2 * (np.eye(mixture.n) - projectors)


@given(st.floats(-2, 2), st.integers(1, 3), st.floats(0.05, 0.8))
def test_posterior_is_the_gaussian_mixture_posterior(log_sigma, d, delta):
    mixture, sigma = Mixture(12, d, 3, delta), 10**log_sigma
    x = mixture.sample(8, stream(0))[0].double().numpy()
    noisy = covariances(mixture) + sigma**2 * np.eye(12)
    weights = softmax([multivariate_normal(cov=cov).logpdf(x) for cov in noisy], axis=0)
    means = np.stack([x @ np.linalg.solve(total, cov) for total, cov in zip(noisy, covariances(mixture), strict=True)])
    expected = (weights[..., None] * means).sum(0)
    np.testing.assert_allclose(mixture.posterior(torch.from_numpy(x), sigma), expected, atol=1e-6)


def test_reference_csnr(reference):
    for (n, d, classes, delta), rows in pd.read_csv(reference / "molrg_csnr.csv").groupby(["n", "d", "K", "delta"]):
        mixture = Mixture(int(n), int(d), int(classes), delta)
        x, labels = mixture.sample(20000, stream(1))
        for row in rows.itertuples():
            assert mixture.theorem1(row.sigma) == pytest.approx(row.csnr_theorem1, rel=1e-6)
            found = csnr(mixture.posterior(x, row.sigma), labels, mixture.bases)
            error = 4 * found.replicates.std() + 0.02 * found.value  # the reference is good to about 1%
            assert found.value == pytest.approx(row.csnr_optimal_posterior, abs=error)


@pytest.mark.parametrize("sigma", [0.01, 0.4, 3.0])
def test_theorem_and_lemma_describe_the_approximate_posterior(sigma):
    mixture = Mixture(20, 2, 4, 0.3)
    x, labels = mixture.sample(40000, stream(2))
    estimate = mixture.approximate_posterior(x, labels, sigma).double()
    assert csnr(estimate, labels, mixture.bases).value == pytest.approx(mixture.theorem1(sigma), rel=0.03)
    energy = torch.einsum("bn,knd->bkd", estimate, mixture.bases).square().sum(2)
    own, lemma = energy[range(len(x)), labels].mean(), mixture.lemma1(sigma)
    assert own == pytest.approx(lemma.own_class, rel=0.03)
    assert (energy.sum(1).mean() - own) / 3 == pytest.approx(lemma.other_class, rel=0.03)
    assert (estimate.square().sum(1) - energy.sum(1)).mean() == pytest.approx(lemma.noise_space, rel=0.03)


@pytest.mark.parametrize("sigma", [0.0, 0.7])
def test_bayes_accuracy_matches_simulation(sigma):
    mixture = Mixture()
    x, labels = mixture.sample(100000, stream(3))
    guesses = mixture.class_weights(x + sigma * torch.randn_like(x), sigma).argmax(1)
    assert (guesses == labels).float().mean() == pytest.approx(mixture.bayes_accuracy(sigma), abs=0.005)


def test_limits_in_high_dimension():
    mixture = Mixture(3072, 20, 10, 0.1)
    x = mixture.sample(4, stream(4))[0]
    torch.testing.assert_close(mixture.posterior(x, 1e-3), x, atol=1e-3, rtol=0)
    assert mixture.posterior(x, 1e3).abs().max() < 1e-5
    assert [mixture.theorem1(1e-3), mixture.theorem1(1e3)] == pytest.approx([1 / 0.09] * 2, rel=1e-2)
