"""A run is neither lost nor silently stale."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import fit, results, same_weights, toy_arrays, write_config

import diffprobe

LOSS = """
import helper
from diffprobe.lightning_modules import LossTerm
from helper import POWER

SCALE = 1.0


class Term(LossTerm):
    def forward(self, features, batch):
        return SCALE * helper.size(features) ** POWER
"""
HELPER = "POWER = 2\n\n\ndef size(x):\n    return x.abs().mean()\n"


@pytest.fixture(autouse=True)
def config(isolated):
    write_config(changes={"trainer.max_epochs": 1, "csnr": None})


@pytest.mark.slow
def test_a_moved_run_continues_where_it_lies(cli):
    fit(cli, "--trainer.max_epochs=2", out="whole")
    fit(cli, out="a")
    Path("a").rename("b")
    assert "nothing was trained" in cli("fit", "--config=b/config.yaml")
    assert "nothing was trained" not in cli("fit", "--config=b/config.yaml", "--trainer.max_epochs=2")
    assert not Path("a").exists() and same_weights("b", "whole")
    cli("fit", "--config=b/config.yaml", "--trainer.default_root_dir=c")
    assert same_weights("c", "whole")


def test_moved_and_renamed_data_are_known_by_their_content(cli):
    fit(cli, "--data.subset_size=12")
    cli("sweep", "run", "--sigmas=0.1", "--out=swept")
    Path("toy.npz").rename("renamed.npz")
    assert "give its new place" in cli("sweep", "run", fails=True)
    cli("sweep", "run", "--data=renamed.npz", "--sigmas=[0.1,1]", "--out=swept")
    assert results("swept")[["dataset", "chosen_on"]].to_numpy().tolist() == [["renamed", "unused training"]] * 2
    cli("fit", "--config=run/config.yaml", "--data.path=renamed.npz", "--trainer.max_epochs=2")
    assert results("run")["dataset"].tolist() == ["renamed"] * 4


def test_a_run_finds_data_that_moved_with_it(cli, monkeypatch):
    fit(cli)
    Path("project").mkdir()
    for name in ("run", "toy.npz"):
        shutil.move(name, "project")
    monkeypatch.chdir("project")
    assert diffprobe.sweep("run", sigmas=0.1)["dataset"].tolist() == ["toy"]
    np.savez("toy.npz", **toy_arrays(50))
    assert "which is gone" in cli("sweep", "run", fails=True)


def test_changed_test_data_do_not_join_the_earlier_steps(cli):
    fit(cli)
    np.savez("toy.npz", **toy_arrays(test=30))
    assert "toy has changed" in fit(cli, "--trainer.max_epochs=2", fails=True)


def test_an_automatic_split_that_has_moved_is_refused(cli):
    arrays = toy_arrays(100)
    np.savez("toy.npz", x_train=arrays["train_images"][1:], y_train=arrays["train_labels"][1:])
    fit(cli)
    np.savez("toy.npz", x_train=arrays["train_images"], y_train=arrays["train_labels"])
    assert "now holds training samples" in cli("sweep", "run", fails=True)
    assert "now holds training samples" in cli("test", "--config=run/config.yaml", fails=True)


def test_results_survive_the_loss_of_their_checkpoints(cli):
    fit(cli, "--trainer.max_epochs=2")
    before = Path("run/results.csv").read_bytes()
    shutil.rmtree("run/checkpoints")
    assert "no checkpoint to go on from" in fit(cli, fails=True)
    assert Path("run/results.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("my_loss.py", "SCALE *", "-SCALE *", "my_loss.Term"),
        ("my_loss.py", "1.0", "30.0", "my_loss.SCALE"),
        ("helper.py", "abs", "square", "helper.size"),
        ("helper.py", "= 2", "= 0.5", "helper.POWER"),
        ("my_loss.py", "(LossTerm):", '(LossTerm):  # mine\n    """Words."""\n', None),
        ("helper.py", "def size", "def unused():\n    pass\n\n\ndef size", None),
    ],
)
def test_edited_code_does_not_pass_for_a_finished_run(cli, file, old, new, named):
    Path("my_loss.py").write_text(LOSS)
    Path("helper.py").write_text(HELPER)
    term = "--model.loss_terms=[{class_path: my_loss.Term}]"
    fit(cli, term)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    del sys.modules["my_loss"], sys.modules["helper"]
    if named:
        assert f"other code ({named})" in fit(cli, term, fails=True)
        Path("run/code.json").unlink()
    assert "nothing was trained" in fit(cli, term)


@pytest.mark.parametrize("command", ["test", "validate"])
@pytest.mark.slow
def test_an_evaluation_carries_its_checkpoints_step(cli, command):
    weights_only = "--trainer.callbacks=[{class_path: ModelCheckpoint, init_args: {save_weights_only: true}}]"
    fit(cli, "--trainer.max_epochs=2", "--checkpoint.keep_every_n_steps=3", weights_only)
    for name, step in (("last", 8), ("step=3", 3), ("epoch=1-step=8", 8)):
        cli(command, "--config=run/config.yaml", f"--ckpt_path=run/checkpoints/{name}.ckpt")
        assert set(results(f"run/{command}")["step"]) == {step}


def test_an_edited_config_in_the_run_folder_is_another_run(cli):
    fit(cli)
    text = Path("run/config.yaml").read_text()
    Path("run/config.yaml").write_text(text.replace("lr: 0.001", "lr: 0.05"))
    assert "lr was 0.001, is now 0.05" in cli("fit", "--config=run/config.yaml", fails=True)
    Path("run/next.yaml").write_text(text.replace("lr: 0.001", "lr: 0.05").replace("dir: run", "dir: next"))
    cli("fit", "--config=run/next.yaml")
    assert not same_weights("run", "next")


def test_an_evaluation_takes_the_checkpoints_word_for_what_was_seen(cli):
    fit(cli)
    cli("test", "--config=run/config.yaml", "--data.subset_size=12")
    assert results("run/test")[["chosen_on", "subset_size"]].to_numpy().tolist() == [["test part", 61]] * 2


def test_a_strangers_checkpoint_does_not_continue_these_results(cli):
    fit(cli, "--seed_everything=1", out="other")
    fit(cli)
    shutil.rmtree("run/checkpoints")
    assert "results of its own" in fit(
        cli, "--ckpt_path=other/checkpoints/last.ckpt", "--trainer.max_epochs=2", fails=True
    )
