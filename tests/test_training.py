import sys
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import UNET, results, same_weights, toy_arrays, weights, write_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import diffprobe
from diffprobe.callbacks import LinearProbe
from diffprobe.files import exclusive
from diffprobe.networks import DDPMpp

MOLRG = ["--data.train_size=300", "--data.test_size=50", "--trainer.max_epochs=2"]
EXTRAS = {"generalization": {"samples": 5, "every_n_epochs": 1}, "samples": {"samples": 3, "every_n_steps": 5}}


def fit(cli, *arguments, out="run", fails=False):
    return cli("fit", "--config", "config.yaml", "--trainer.default_root_dir", out, *arguments, fails=fails)


def test_a_run_folder_and_its_commands(cli):
    write_config(changes=EXTRAS)
    assert "probe_accuracy" in fit(cli)
    events = EventAccumulator("run").Reload()
    assert {"curves", "samples", "nearest_training_images"} <= set(events.Tags()["images"])
    for tag in ("probe_accuracy/sigma=0.06", "csnr/sigma=0.6", "probe_accuracy/peak_sigma", "generalization_score"):
        assert [event.step for event in events.Scalars(tag)] == [4, 8, 12]
    assert len(events.Scalars("train_loss")) == 6

    cli("sweep", "run", "--sigmas", "[0.06,0.6]", "--metrics", "probe_accuracy,csnr", "--out", "swept")
    during = results("run").query("step == 12 and metric != 'generalization_score'").reset_index(drop=True)
    pd.testing.assert_frame_equal(during, results("swept"))
    for command in ("validate", "test"):
        assert "_loss" in cli(command, "--config", "run/config.yaml")
        assert results(f"run/{command}")["value"].tolist() == results("run").query("step == 12")["value"].tolist()
    cli("predict", "--config", "run/config.yaml")
    assert np.load("run/predictions.npz")["features"].shape == (23, 10, 16)
    assert "enc.4x4_block0  16 x 4 x 4  (bottleneck)" in cli("layers", "run")
    cli("sample", "run", "--out", "drawn", "--samples", 5, "--sampler", "ancestral", "--steps", 4)
    assert np.load("drawn/samples.npz")["samples"].shape == (5, 8, 8, 3)
    cli("report", "run")
    assert Path("run/report.html").read_text().count("<img") == 4 + 3 + 3  # validate and test have no history


def test_callbacks_do_not_change_the_weights(cli):
    write_config(changes=EXTRAS)
    fit(cli)
    fit(cli, *(f"--{key}=null" for key in ("probe", "csnr", *EXTRAS)), out="bare")
    fit(cli, "--seed_everything=1", "--probe=null", out="other")
    assert same_weights("run", "bare") and not same_weights("run", "other")


@pytest.mark.parametrize("first", ["--trainer.max_steps=6", "--trainer.max_epochs=1", "--max_samples=100"])
def test_a_longer_budget_continues_and_a_finished_run_rests(cli, first):
    write_config(changes={"trainer.accumulate_grad_batches": 2, "model.init_args.warmup_samples": 160})
    fit(cli, out="whole")
    fit(cli, first)
    fit(cli)
    assert same_weights("run", "whole")
    pd.testing.assert_frame_equal(results("run").query("step % 4 == 0").reset_index(drop=True), results("whole"))
    files = [Path("run/results.csv"), Path("run/checkpoints/last.ckpt")]
    stamps = [path.stat().st_mtime_ns for path in files]
    fit(cli)
    assert stamps == [path.stat().st_mtime_ns for path in files]


def test_a_folder_takes_one_config_one_process_and_one_data_set(cli):
    write_config()
    fit(cli, "--trainer.max_epochs=1")
    assert "lr was 0.001, is now 0.01" in fit(cli, "--model.lr=0.01", fails=True)
    with exclusive(Path("run")):
        assert "another process" in fit(cli, fails=True)
    assert "other results" in cli("sweep", "run", "--out", "run", fails=True)
    np.savez("toy.npz", **toy_arrays(train=62))
    assert "data have changed" in fit(cli, fails=True)


def test_a_new_run_from_a_checkpoint_keeps_its_own_settings(cli):
    write_config(changes={"probe": None, "csnr": None})
    fit(cli, "--trainer.max_steps=2")
    start = "--ckpt_path=run/checkpoints/last.ckpt"
    fit(cli, start, "--trainer.max_steps=3", "--model.lr=1e-5", out="tuned")
    before, after = weights("run"), weights("tuned")
    steps = [(after[name] - before[name]).abs().max() for name in before if name.startswith("network")]
    assert 0 < max(steps) < 3e-5
    assert "preconditioning was 'edm'" in fit(cli, start, "--model.preconditioning=vp", out="other", fails=True)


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


def test_a_dae_trains_as_it_would_alone_and_runs_join_into_a_bank(cli):
    for out, levels in (("both", "[20,100]"), ("apart/a", "[20]"), ("apart/b", "[100]")):
        cli(
            "fit",
            "--config=molrg/dae",
            *MOLRG,
            "--probe=null",
            "--csnr=null",
            f"--model.timesteps={levels}",
            "--trainer.default_root_dir",
            out,
        )
    together, apart, x = diffprobe.load("both"), diffprobe.load("apart"), torch.randn(5, 10)
    assert len(apart.levels.only) == 2
    for sigma in together.levels.only:
        torch.testing.assert_close(together(x, sigma), apart(x, sigma), atol=1e-5, rtol=0)
    assert "couple" in cli("fit", "--config=molrg/dae", "--trainer.gradient_clip_val=1", fails=True)


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(cli, monkeypatch):
    from diffprobe.lightning_modules import Diffusion

    loss = Diffusion.loss
    monkeypatch.setattr(
        Diffusion, "loss", lambda self, *a: loss(self, *a) * (torch.nan if self.global_step >= 6 else 1)
    )
    write_config(changes={"checkpoint.every_n_steps": 5})
    assert "step 5 is kept" in fit(cli, fails=True)
    assert diffprobe.load("run").provenance.step == 5
    assert all(value.isfinite().all() for value in weights("run").values())


def test_a_failed_write_is_an_error_and_spares_the_checkpoint(cli, monkeypatch):
    write_config(changes={"probe": None, "csnr": None})
    fit(cli, "--trainer.max_epochs=1")

    def full_disk(content, file):
        file.write(b"half")
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(torch, "save", full_disk)
    assert "cannot write" in fit(cli, fails=True)
    assert diffprobe.load("run").provenance.step == 4 and len(list(Path("run/checkpoints").iterdir())) == 1


def test_lightnings_callbacks_monitor_the_curve(cli):
    monitor = {"monitor": "probe_accuracy/best", "mode": "max"}
    watchers = [
        {"class_path": "EarlyStopping", "init_args": monitor | {"patience": 2, "min_delta": 1.0}},
        {"class_path": "ModelCheckpoint", "init_args": monitor | {"dirpath": "best", "every_n_epochs": 2}},
    ]
    write_config(changes={"trainer": {"callbacks": watchers, "max_epochs": 50}, "probe.every_n_epochs": 2})
    for _ in range(2):
        fit(cli)
        assert results("run")["step"].unique().tolist() == [8, 16, 24]
    held_out = results("run").query("metric == 'probe_accuracy'").groupby("step")["validation"].max()
    assert diffprobe.load(next(Path("best").iterdir())).provenance.step == held_out.idxmax()


def test_a_users_network_is_imported_only_when_named(cli):
    Path("own_net.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, shape, width: int = 4):\n"
        "        super().__init__()\n"
        "        self.a, self.b = nn.Conv2d(shape[0], width, 1), nn.Conv2d(width, shape[0], 1)\n"
        "    def forward(self, x, c_noise):\n"
        "        return self.b(self.a(x))\n"
    )
    write_config()
    fit(cli, "--model.network=own_net.Net", "--model.network.width=6")
    del sys.modules["own_net"]
    assert "--network" in cli("layers", "run", fails=True) and "own_net" not in sys.modules
    assert "6 x 8 x 8" in cli("layers", "run", "--network", "own_net.Net")


def test_callbacks_work_in_a_users_module():
    class Own(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = DDPMpp((3, 8, 8), **UNET)
            self.denoiser = diffprobe.wrap(self.net, (3, 8, 8), "edm", name="own")

        def training_step(self, batch):
            assert self.net.training
            return (self.net(batch + torch.randn_like(batch), torch.zeros(len(batch))) - batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    trained = []
    for callbacks in ([], [LinearProbe(data=toy_arrays(), sigmas=[0.1])]):
        torch.manual_seed(0)
        module, loader = Own(), torch.utils.data.DataLoader(torch.randn(8, 3, 8, 8), 4, shuffle=True)
        lightning.Trainer(max_epochs=2, callbacks=callbacks, accelerator="cpu", default_root_dir="run").fit(
            module, loader
        )
        trained.append(module.state_dict())
    with pytest.raises(diffprobe.InputError, match="earlier own"):
        lightning.Trainer(max_epochs=1, callbacks=callbacks, default_root_dir="run").fit(Own(), loader)
    torch.testing.assert_close(*trained, atol=0, rtol=0)
    assert results("run")[["model", "step"]].to_numpy().tolist() == [["own", 2], ["own", 4]]


def test_molrg_matches_the_reference_run(cli):
    quick = ["--probe.every_n_epochs=200", "--probe.baselines=[]", "--data.test_sets=2"]
    cli("fit", "--config=molrg/diffusion", *quick)
    cli("fit", "--config=molrg/dae", "--model.timesteps=[1]", *quick)
    table = results("runs/molrg/diffusion").set_index(["metric", "sigma"])["value"]
    assert table["probe_accuracy"].max() >= 0.80
    assert 0.25 < table["csnr"].idxmax() < 0.8 and table["csnr"].max() > 2.5 * table["csnr"].iloc[0]
    assert results("runs/molrg/dae").query("metric == 'probe_accuracy'")["value"].item() < 0.5
