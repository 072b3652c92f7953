import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fit, results, same_weights, toy_arrays, weights, write_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from diffprobe.files import exclusive

EXTRAS = {"generalization": {"samples": 5, "every_n_epochs": 1}, "samples": {"samples": 3, "every_n_steps": 5}}


@pytest.mark.slow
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
    pd.testing.assert_frame_equal(during.drop(columns=["samples", "descriptor"]), results("swept"), check_dtype=False)
    for command in ("validate", "test"):
        assert "_loss" in cli(command, "--config", "run/config.yaml")
        assert results(f"run/{command}")["value"].tolist() == results("run").query("step == 12")["value"].tolist()
    cli("predict", "--config", "run/config.yaml")
    assert np.load("run/predictions.npz")["features"].shape == (23, 10, 16)
    assert "enc.4x4_block0  16 x 4 x 4  (bottleneck)" in cli("layers", "run")
    cli("sample", "run", "--out", "drawn", "--samples", 5, "--sampler", "ancestral", "--steps", 4)
    assert np.load("drawn/samples.npz")["samples"].shape == (5, 8, 8, 3)
    cli("report", "run")
    assert Path("run/report.html").read_text().count("<img") == 6 + 3 + 3  # validate and test have no steps


@pytest.mark.parametrize("first", ["--trainer.max_steps=6", "--trainer.max_epochs=1", "--max_samples=100"])
@pytest.mark.slow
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


def test_a_models_help_is_short_and_names_the_built_in_networks(cli, capsys):
    with pytest.raises(SystemExit):
        cli("fit", "--model.help", "Diffusion")
    text = capsys.readouterr().out
    assert len(text.splitlines()) < 150 and "--model.lr" in text and "DDPMpp" in text and "torch.nn.ReLU" not in text
