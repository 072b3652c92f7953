"""Training on pretend CUDA tensors."""

import numpy as np
import pytest
import torch
import yaml
from helpers import fit, weights, write_config
from lightning.pytorch import Callback
from torch import nn

from diffprobe.commands.train import TrainingCLI
from diffprobe.lightning_modules import batch_splitting
from diffprobe.lightning_modules.batch_splitting import fewest_parts

pytestmark = pytest.mark.slow

MODEL = "model.init_args"
NETWORK = f"{MODEL}.network.init_args"
QUIET = {"probe": None, "csnr": None, "trainer.log_every_n_steps": 50}
DIT = {"class_path": "DiT", "init_args": {"width": 16, "depth": 1, "heads": 2, "patch": 4}}
VARIANTS = {
    "edm": {},
    "conditional ddpm": {f"{MODEL}.preconditioning": "ddpm", f"{NETWORK}.classes": 3, f"{MODEL}.weighting": "min_snr"},
    "muon at some levels": {f"{MODEL}.optimizer": "muon", f"{MODEL}.sigmas": [0.1, 1.0]},
    "daes": {"model.class_path": "PerNoiseDAE", f"{MODEL}.sigmas": [0.1, 1.0]},
    "clipped sit": {f"{MODEL}.preconditioning": "sit", f"{MODEL}.network": DIT, "trainer.gradient_clip_val": 1.0},
}


def write_variant(variant, changes=None):
    changes = QUIET | VARIANTS[variant] | (changes or {})
    network = changes.pop(f"{MODEL}.network", None)
    path = write_config(changes=changes)
    if network:
        config = yaml.safe_load(path.read_text())
        config["model"]["init_args"]["network"] = network
        path.write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_step_waits_for_the_card(card, variant):
    class Listener(Callback):
        def on_train_batch_start(self, trainer, *rest):
            if trainer.global_step == 1:
                card.waits.clear()
            heard[trainer.global_step] = card.waits_in("advance")

    heard = {}
    write_variant(variant, {"trainer.max_steps": 6, "checkpoint.every_n_seconds": 1000})
    command = TrainingCLI("fit", ["--config=config.yaml"])
    command.trainer.callbacks.insert(0, Listener())
    command.execute()
    assert heard[5] == [] and card.waits_in("advance")  # the last step saves, for which it must wait


def room_for(monkeypatch, samples):
    monkeypatch.setattr(batch_splitting, "_room_for_activations", lambda *given: samples)
    monkeypatch.setattr(batch_splitting, "activation_bytes", lambda *given: 1)


@pytest.mark.parametrize("variant", ["conditional ddpm", "daes"])
def test_a_batch_that_does_not_fit_is_split_and_trains_to_the_same_weights(cli, card, monkeypatch, variant):
    write_variant(variant, {f"{NETWORK}.dropout": 0.0, "trainer.precision": 32, "trainer.max_steps": 5})
    assert "To fit" not in fit(cli, out="whole")
    room_for(monkeypatch, 7)
    assert "each step takes 4 passes of 4 samples" in fit(cli, "--trainer.max_steps=2", out="split")
    room_for(monkeypatch, 8)
    assert "2 passes of 8" in fit(cli, out="split")
    whole, split = weights("whole"), weights("split")
    # Adam moves a weight by about lr a step, whatever its gradient, so other noise would differ by 1e-3.
    differences = torch.cat([(whole[name] - split[name]).abs().flatten() for name in whole])
    assert differences.quantile(0.99) < 1e-6


class Normalising(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layers_ = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 3, 1))

    def forward(self, x, c_noise):
        return self.layers_(x)


def test_batch_normalisation_is_untouched_by_the_trial_and_is_not_split_unasked(cli, card, monkeypatch):
    write_variant("edm", {f"{MODEL}.network": {"class_path": f"{__name__}.Normalising"}, "trainer.max_steps": 3})
    fit(cli)
    assert weights("run")["network.layers_.1.num_batches_tracked"] == 3
    room_for(monkeypatch, 9)
    assert "set trainer.accumulate_grad_batches to 2" in fit(cli, out="other", fails=True)
    fit(cli, "--trainer.accumulate_grad_batches=2", out="other")


@pytest.mark.parametrize(
    ("samples", "room", "parts"), [(512, 512, 1), (512, 511.5, 2), (96, 40, 3), (7, 6, 7), (4, -1, 4)]
)
def test_the_parts_are_equal_and_as_few_as_fit(samples, room, parts):
    assert fewest_parts(samples, room) == parts


def test_batches_that_are_read_ahead_train_to_the_weights_of_the_cpu(cli, card):
    write_variant("edm", {"trainer.precision": 32, "trainer.accumulate_grad_batches": 2, f"{NETWORK}.dropout": 0.0})
    fit(cli, "--trainer.max_steps=3")
    fit(cli, "--trainer.max_steps=6")
    fit(cli, "--trainer.max_steps=6", "--trainer.accelerator=cpu", out="cpu")
    found, expected = weights("run"), weights("cpu")
    np.testing.assert_allclose(*(each["network.enc.8x8_conv.weight"] for each in (found, expected)), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "compiled"),
    [
        (["--trainer.max_steps=20000"], 2),
        (["--trainer.max_steps=10000", "--trainer.accumulate_grad_batches=2"], 2),
        (["--trainer.max_steps=19999"], 0),
        (["--trainer.max_steps=20000", "--trainer.precision=32"], 0),
        (["--trainer.max_steps=20000", "--model.compile_network=false"], 0),
        (["--trainer.max_steps=1", "--model.compile_network=true"], 2),
    ],
)
def test_only_a_long_run_is_compiled(cli, card, monkeypatch, arguments, compiled):
    networks = []
    monkeypatch.setattr(nn.Module, "compile", lambda network: networks.append(network))
    write_variant("daes", {"trainer.max_epochs": None})
    command = TrainingCLI("fit", ["--config=config.yaml", *arguments])
    command.trainer.fit_loop.advance = lambda: setattr(command.trainer, "should_stop", True)
    with torch._dynamo.config.patch(suppress_errors=False):
        command.trainer.fit(command.model, datamodule=command.datamodule)
    assert len(networks) == compiled


def test_a_compiled_run_has_few_graphs_and_the_weights_of_a_plain_one(cli, monkeypatch):
    def note(graph, inputs):
        graphs.append(graph)
        return graph

    graphs, compile_ = [], nn.Module.compile
    monkeypatch.setattr(nn.Module, "compile", lambda network: compile_(network, backend=note))
    write_variant("daes", {"trainer.max_steps": 3, "trainer.precision": 32, f"{NETWORK}.dropout": 0.0})
    fit(cli, out="plain")
    with torch._dynamo.config.patch(suppress_errors=False):
        fit(cli, "--model.compile_network=true", out="compiled")
    assert 1 <= len(graphs) <= 2
    torch.testing.assert_close(weights("compiled"), weights("plain"))
