import pytest
import torch
from helpers import fit, write_config
from scipy import stats

from diffprobe.denoisers import LogNormal, LogUniform, UniformFlowTime
from diffprobe.lightning_modules import Diffusion


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (LogNormal(0.5, 2), stats.lognorm(2, scale=torch.e**0.5)),
        (LogUniform(0.1, 5), stats.loguniform(0.1, 5)),
        (UniformFlowTime(), stats.betaprime(1, 1)),
    ],
)
def test_each_distribution_is_scipys(distribution, expected):
    assert stats.kstest(distribution.draw(5000, torch.device("cpu")), expected.cdf).pvalue > 0.01


def test_fit_draws_from_it(cli, monkeypatch):
    levels, loss = [], Diffusion.loss
    monkeypatch.setattr(Diffusion, "loss", lambda *arguments: levels.append(arguments[2].sigma) or loss(*arguments))
    write_config()
    noise = ["--model.noise=LogUniform", "--model.noise.low=2", "--model.noise.high=3"]
    fit(cli, *noise, "--model.weighting=min_snr")
    assert 2 <= torch.cat(levels).min() < 2.1 and 2.9 < torch.cat(levels).max() <= 3
    assert "neither DAEs nor sigmas" in fit(cli, *noise, "--model.sigmas=[0.1]", out="other", fails=True)
