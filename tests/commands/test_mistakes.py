import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import small_denoiser, toy_arrays, write_config

import diffprobe

SWEEP = ["sweep", "net.pt", "--preconditioning=vp", "--data=toy.npz"]


FIT = ["fit", "--config=config.yaml"]


@pytest.fixture(autouse=True)
def files(isolated):
    write_config()
    torch.save(small_denoiser().network.state_dict(), "net.pt")
    Path("cut.ckpt").write_bytes(Path("net.pt").read_bytes()[:3000])
    np.savez("one.npz", **toy_arrays(classes=1))
    np.savez("large.npz", **toy_arrays(side=16))
    Path("twice.yaml").write_text("trainer:\n  max_epochs: 1\n  max_epochs: 2\n")
    Path("typo.yaml").write_text("model:\n  init_args:\n    learning_rate: 1\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["swep"], "choose from fit"),
        ([*SWEEP, "--layers=[mid]"], "enc.4x4_block0"),
        ([*SWEEP, "--data=cifar"], "cifar10, cifar100"),
        ([*SWEEP, "--metrics=[accuracy]"], "probe_accuracy"),
        ([*SWEEP, "--sigmas=[500]"], "outside the model's range"),
        ([*SWEEP, "--sigmas=[-1]"], "outside the model's range"),
        ([*SWEEP, "--timesteps=[5]"], "no discrete timesteps"),
        ([*SWEEP, "--data=large.npz"], "(3, 16, 16)"),
        ([*SWEEP, "--data=one.npz"], "one class"),
        ([*SWEEP, "--probe_size=1000"], "has 61"),
        ([*SWEEP, "--probe_sise=10"], "probe_sise"),
        ([*SWEEP, "--precision=8"], "bf16"),
        ([*SWEEP, "--readouts=avg"], "mean, max, cls, none"),
        ([*SWEEP, "--readouts=cls"], "needs a class token"),
        ([*SWEEP, "--readouts=nowhere.pool"], "No module named 'nowhere'"),
        ([*SWEEP, "--metrics=os.path"], "is no metric"),
        ([*SWEEP, "--baselines=pixel"], "pixels, untrained, theory"),
        ([*SWEEP, "--condition=1"], "not conditional"),
        ([*FIT, "--model.network.classes=5"], "5 classes, and the training data 3"),
        (["figure", "mine.py"], "no figure at"),
        ([*SWEEP, "--out=net.pt"], "net.pt"),
        (SWEEP[:3], "give --data"),
        (["layers", "net.pt"], "--preconditioning"),
        (["layers", "cut.ckpt"], "truncated"),
        (["layers", "missing"], "no model at"),
        (["fit", "--config=molrg/difusion"], "molrg/diffusion"),
        ([*FIT, "--config=twice.yaml"], "line 3: the key 'max_epochs' is a duplicate"),
        ([*FIT, "--config=typo.yaml"], "learning_rate"),
        ([*FIT, "--data.subset_size=100"], "61 training samples"),
        ([*FIT, "--data.resolution=7"], "divisible by 2"),
        ([*FIT, "--model.lr=fast"], "lr: Expected float"),
        ([*FIT, "--data=Cifar"], "CIFAR10, CIFAR100"),
        ([*FIT, "--model.network=Unet"], "DDPMpp"),
        ([*SWEEP, "--probe_size", "1e3"], "probe_size is 1000"),
        ([*FIT, "--model.lr=-1"], "lr must be positive"),
        ([*FIT, "--probe.layers=[mid]"], "enc.4x4_block0"),
        ([*FIT, "--trainer.max_epochs=null"], "no budget"),
        ([*FIT, "--trainer.accumulate_grad_batches=3"], "does not divide"),
        ([*FIT, "--trainer.strategy=dpp"], "dpp"),
        (["test", "--config=config.yaml"], "run fit first"),
        (["figure", "fig10"], "fig9"),
        (["figure", "fig9", "--shard=2/2"], "I/N"),
        (["figure", "fig9", "--plot_only"], "no results"),
        (["report", "nowhere"], "no results.csv"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    assert cause in cli(*arguments, fails=True)
    assert not list(Path().rglob("last.ckpt")) and not list(Path().rglob("results.csv"))


def test_a_corrected_config_may_use_the_folder(cli):
    cli(*FIT, "--probe.layers=[mid]", fails=True)
    assert "Results are in run" in cli(*FIT, "--trainer.max_steps=1")


def test_a_failed_download_names_the_folder(cli, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("network is unreachable")

    monkeypatch.setattr("torchvision.datasets.cifar.download_and_extract_archive", offline)
    message = cli(*SWEEP, "--data=cifar10", "--data_root=empty", fails=True)
    assert "empty" in message and "unreachable" in message


class Marker:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_files_run_and_import_nothing(cli):
    Path("net.pkl").write_bytes(pickle.dumps(Marker()))
    torch.save({"weights": Marker()}, "other.ckpt")
    np.savez("objects.npz", x_train=np.array([Marker()]))
    assert "state_dict()" in cli("layers", "net.pkl", fails=True)
    cli("layers", "other.ckpt", fails=True)
    cli(*FIT, "--ckpt_path=other.ckpt", fails=True)
    cli(*SWEEP, "--data=objects.npz", fails=True)

    cli(*FIT, "--trainer.max_steps=1")
    Path("named.py").write_text("import os; os.mkdir('ran')")
    checkpoint = torch.load("run/checkpoints/last.ckpt")
    checkpoint["hyper_parameters"] = {"_class_path": "named.Net", "_instantiator": "named.make"}
    torch.save(checkpoint, "other.ckpt")
    cli("test", "--config=config.yaml", "--ckpt_path=other.ckpt")
    assert not Path("ran").exists()
    checkpoint["diffprobe"]["format_version"] = 3
    torch.save(checkpoint, "other.ckpt")
    with pytest.raises(diffprobe.InputError, match="upgrade"):
        diffprobe.load("other.ckpt")


def test_help_does_not_import_torch():
    code = "import sys; from diffprobe.cli import main; main(); assert 'torch' not in sys.modules"
    assert (
        "sweep"
        in subprocess.run([sys.executable, "-c", code, "--help"], check=True, capture_output=True, text=True).stdout
    )


def test_an_empty_class_in_a_config_is_named(cli):
    Path("empty.yaml").write_text("probe:\n  class_path:\n")
    assert "probe.class_path is empty" in cli("fit", "--config=digits/diffusion", "--config=empty.yaml", fails=True)
