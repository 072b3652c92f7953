import pytest
import torch
from helpers import fit, results, weights, write_config

import diffprobe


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
