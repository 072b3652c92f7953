import numpy as np
import pytest
import torch

from diffprobe.denoisers import OptimalPosterior, heun
from diffprobe.denoisers.sampling import ancestral, schedule
from diffprobe.theory import Mixture


@pytest.mark.parametrize(("sampler", "name", "steps"), [(heun, "heun", 40), (ancestral, "ancestral", 500)])
@pytest.mark.slow
def test_samplers_recover_each_class_covariance(sampler, name, steps):
    mixture = Mixture(12, 3, 3, 0.1)
    optimal = OptimalPosterior(mixture)
    x = sampler(optimal, schedule(optimal.levels, name, steps), lambda step: torch.randn(9000, 12))
    classes = mixture.class_weights(x, 0.0).argmax(1)
    for label, basis in enumerate(mixture.bases.numpy()):
        expected = 0.99 * basis @ basis.T + 0.01 * np.eye(12)
        assert np.abs(np.cov(x[classes == label].T) - expected).max() < 0.06
        assert np.linalg.eigvalsh(np.cov(x[classes == label].T))[:9].mean() == pytest.approx(0.01, rel=0.15)
