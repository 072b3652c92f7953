"""Each of Lightning's own options works, or is refused before training."""

import json
from pathlib import Path

import pytest
import torch
from helpers import fit, results, weights, write_config

import diffprobe


def callback(name, **arguments):
    return f"--trainer.callbacks={json.dumps([{'class_path': name, 'init_args': arguments}])}"


@pytest.fixture(autouse=True)
def config(isolated):
    write_config(changes={"trainer.max_epochs": 1, "csnr": None})


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
@pytest.mark.parametrize("algorithm", ["norm", "value"])
def test_gradients_are_clipped(cli, precision, algorithm):
    clipping = ["--trainer.gradient_clip_val=1e-4", f"--trainer.gradient_clip_algorithm={algorithm}", "--probe=null"]
    for epochs in (1, 2):
        fit(cli, f"--trainer.precision={precision}", *clipping, f"--trainer.max_epochs={epochs}")
    (optimiser,) = torch.load("run/checkpoints/last.ckpt", weights_only=True)["optimizer_states"]
    assert 0 < max(state["exp_avg"].abs().max() for state in optimiser["state"].values()) <= 1e-4


@pytest.mark.parametrize(
    "option",
    [
        callback("TQDMProgressBar"),
        callback("Timer", duration="00:01:00:00"),
        callback("LearningRateMonitor"),
        callback("ModelCheckpoint", monitor="train_loss", save_last=True, save_weights_only=True),
    ],
)
def test_it_works_and_resumes(cli, option):
    fit(cli, option, "--trainer.log_every_n_steps=50")
    fit(cli, option, "--trainer.max_epochs=2")
    assert diffprobe.load("run").provenance.step == 8 and set(results("run")["step"]) == {4, 8}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (callback("EMAWeightAveraging"), "model.ema_half_life"),
        (callback("StochasticWeightAveraging", swa_lrs=0.1), "model.ema_half_life"),
        (callback("BatchSizeFinder"), "one batch size"),
        (callback("LearningRateFinder"), "model.lr"),
        (callback("BackboneFinetuning"), "no backbone"),
        (callback("EarlyStopping", monitor="val_loss"), "choose from train_loss, probe_accuracy/best"),
        (callback("ModelCheckpoint", monitor="probe_accuracy/sigma=0.06"), "does not give"),
        (callback("ModelCheckpoint", monitor="probe_accuracy/best"), "set its mode to max"),
        (callback("ModelCheckpoint", filename="last"), "another filename"),
        ("--trainer.overfit_batches=1", "subset_size"),
        ("--trainer.max_time=00:00:00:00", "max_time must be positive"),
        ("--trainer.val_check_interval=100", "no validation loop"),
        ("--trainer.accelerator=tpu", "torch_xla"),
    ],
)
def test_it_is_refused_before_training(cli, option, message):
    assert message in fit(cli, option, fails=True)
    assert not Path("run/checkpoints").exists() and not Path("run/results.csv").exists()


def test_a_monitored_checkpoint_holds_the_weights_that_were_scored(cli):
    best = callback("ModelCheckpoint", monitor="probe_accuracy/best", mode="max", save_top_k=-1, filename="best{step}")
    fit(cli, best, "--probe.every_n_steps=3", "--trainer.max_epochs=2")
    assert sorted(diffprobe.load(path).provenance.step for path in Path("run/checkpoints").glob("best*")) == [3, 6, 8]


def test_a_users_class_gets_a_number_under_a_name_that_lists_have_elsewhere(cli):
    Path("mine.py").write_text(
        "from torch import nn\n"
        "from diffprobe.lightning_modules import Diffusion\n"
        "class Net(nn.Sequential):\n"
        "    def __init__(self, shape, layers=1):\n"
        "        super().__init__(*(nn.Conv2d(3, 3, 1) for _ in range(layers)))\n"
        "    def forward(self, x, c_noise):\n"
        "        return super().forward(x)\n"
        "class Model(Diffusion):\n"
        "    def __init__(self, inputs: int = 1, **options):\n"
        "        super().__init__(**options)\n"
        "        assert inputs == 2\n"
    )
    fit(cli, "--model=mine.Model", "--model.inputs=2", "--model.network=mine.Net", "--model.network.layers=4")
    assert len([name for name in weights("run") if name.startswith("network.")]) == 8
