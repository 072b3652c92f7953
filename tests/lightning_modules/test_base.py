import inspect
from pathlib import Path

import pytest
import torch
from helpers import fit, results, same_weights, weights, write_config
from torch import nn
from torch.nn import functional as F

import diffprobe
from diffprobe.lightning_modules import LossTerm
from diffprobe.randomness import stream
from diffprobe.theory import Mixture


def test_ema_and_warm_up_follow_their_definitions(cli):
    write_config(changes={"probe": None, "csnr": None, "model.init_args.warmup_samples": 1600})
    fit(cli, "--trainer.max_steps=9")
    before = weights("run")
    fit(cli, "--trainer.max_steps=10")
    after, name = weights("run"), "map_layer0.weight"
    expected = torch.lerp(after[f"network.{name}"], before[f"ema.{name}"], 0.5 ** (16 / 64))
    torch.testing.assert_close(after[f"ema.{name}"], expected, atol=1e-7, rtol=0)
    assert torch.equal(diffprobe.load("run").network.map_layer0.weight, after[f"ema.{name}"])
    assert torch.load("run/checkpoints/last.ckpt")["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(
        1e-4
    )


@pytest.mark.slow
def test_molrg_matches_the_reference_run(cli):
    quick = ["--probe.every_n_epochs=200", "--probe.baselines=[]", "--data.test_sets=2"]
    cli("fit", "--config=molrg/diffusion", *quick)
    cli("fit", "--config=molrg/dae", "--model.timesteps=[1]", *quick)
    table = results("runs/molrg/diffusion").set_index(["metric", "sigma"])["value"]
    assert table["probe_accuracy"].max() >= 0.80
    assert 0.25 < table["csnr"].idxmax() < 0.8 and table["csnr"].max() > 2.5 * table["csnr"].iloc[0]
    assert results("runs/molrg/dae").query("metric == 'probe_accuracy'")["value"].item() < 0.5


@pytest.mark.slow
def test_flow_training_learns_the_optimal_posterior(cli):
    quiet = ["--probe=null", "--csnr=null", "--data.test_size=20", "--trainer.default_root_dir=run"]
    cli("fit", "--config=molrg/diffusion", "--model.preconditioning=flow", "--trainer.max_steps=1500", *quiet)
    denoiser, mixture, sigma = diffprobe.load("run"), Mixture(), 0.5
    clean = mixture.sample(4000, stream(1))[0]
    noise = torch.randn_like(clean)
    noisy = clean + sigma * noise
    optimal = (mixture.posterior(noisy, sigma) - clean).square().mean()
    assert optimal < (denoiser(noisy, sigma) - clean).square().mean() < 1.15 * optimal
    # The network itself is a flow's velocity: at u = 1/3 it sees (1 - u) x0 + u noise, and predicts noise - x0.
    velocity = denoiser.network(2 / 3 * clean + noise / 3, torch.full((4000,), 500 / 3))
    assert (velocity - (noise - clean)).square().mean() < 1.15 * 9 * optimal


class Target(LossTerm):
    """Pulls a projection of the features towards the one-hot label."""

    def __init__(self, layer: str = "bottleneck", weight: float = 1.0):
        super().__init__(layer, weight=weight)
        self.head = nn.Linear(16, 3)

    def forward(self, features, batch):
        return F.cross_entropy(self.head(features), batch.labels)


def test_a_loss_term_trains_its_layer_and_its_own_weights_and_resumes(cli):
    Path("own.py").write_text(
        "from torch import nn\nfrom torch.nn import functional as F\n"
        "from diffprobe.lightning_modules import LossTerm\n" + inspect.getsource(Target)
    )
    write_config(changes={"probe": None, "csnr": None})
    term = "--model.loss_terms=[{class_path: own.Target, init_args: {weight: %s}}]"
    fit(cli, "--trainer.max_steps=1", out="plain")
    for out, weight in (("unweighted", 0), ("run", 1)):
        fit(cli, "--trainer.max_steps=1", term % weight, out=out)
    plain, unweighted, trained = (weights(out) for out in ("plain", "unweighted", "run"))
    assert all(torch.equal(plain[name], unweighted[name]) for name in plain)
    changed = [name for name in trained if not torch.equal(trained[name], unweighted[name])]
    assert "loss_terms.0.head.weight" in changed and "network.enc.8x8_conv.weight" in changed
    assert not [name for name in changed if ".dec." in name]  # the decoder lies behind the bottleneck

    fit(cli, term % 1)
    fit(cli, term % 1, out="whole")
    assert same_weights("run", "whole") and diffprobe.load("run").provenance.step == 12
    assert "unknown layer" in fit(
        cli, "--model.loss_terms=[{class_path: own.Target, init_args: {layer: x}}]", out="a", fails=True
    )
    assert "loss terms" in fit(cli, "--ckpt_path=run/checkpoints/last.ckpt", out="b", fails=True)
