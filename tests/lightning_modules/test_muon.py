import copy

import pytest
import torch
from helpers import UNET, fit, same_weights, write_config
from torch import nn

import diffprobe
from diffprobe.lightning_modules.muon import Muon, hidden_matrices, orthogonalised
from diffprobe.networks import DDPMpp


def test_it_moves_the_weights_as_torchs_muon_and_adamw_do():
    network = nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 3), nn.Conv2d(8, 8, 3), nn.Linear(4, 20))
    settings = {"lr": 0.01, "weight_decay": 0.1}
    matrices = hidden_matrices(network, 3)
    ours = Muon(network.parameters(), matrices, decoupled_weight_decay=True, **settings)
    start = copy.deepcopy(list(network.parameters()))
    twins = {each: (each.flatten(1) if each in matrices else each).detach().clone() for each in network.parameters()}
    theirs = [
        torch.optim.Muon([twins[each] for each in matrices], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([twin for each, twin in twins.items() if each not in matrices], **settings),
    ]
    for _ in range(5):
        for weight, twin in twins.items():
            weight.grad = torch.randn_like(weight)
            twin.grad = weight.grad.view_as(twin).clone()
        for optimizer in (ours, *theirs):
            optimizer.step()
    assert len(matrices) == 3
    for before, (weight, twin) in zip(start, twins.items(), strict=True):  # torch's iteration is always in bf16
        assert (weight - twin.view_as(weight)).norm() < 0.03 * (weight - before).norm()


@pytest.mark.parametrize("shape", [(2, 6, 40), (1, 40, 6)])
@pytest.mark.parametrize("scale", [1e-9, 1e3])
def test_singular_values_end_near_one_at_any_scale(shape, scale):
    values = torch.linalg.svdvals(orthogonalised(scale * torch.randn(shape)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_stem_the_head_and_the_class_table_are_left_to_adam():
    network = DDPMpp((3, 8, 8), **UNET, classes=5)
    matrices = hidden_matrices(network, 3)
    left = [name for name, weight in network.named_parameters() if weight.ndim > 1 and weight not in matrices]
    assert sorted(left) == ["dec.8x8_aux_conv.weight", "enc.8x8_conv.weight", "map_class.weight"]


def test_a_run_resumes_exactly(cli):
    write_config(changes={"probe": None, "csnr": None, "model.init_args.optimizer": "muon"})
    fit(cli, out="whole")
    fit(cli, "--trainer.max_steps=5")
    fit(cli)
    fit(cli, "--model.optimizer=adam", out="adam")
    assert same_weights("run", "whole") and not same_weights("run", "adam")


def test_stacked_daes_each_train_as_they_would_alone(cli):
    quick = ["--probe=null", "--csnr=null", "--data.test_size=20", "--trainer.max_steps=3", "--model.optimizer=muon"]
    for folder, levels in (("both", "[1,100]"), ("alone", "[100]")):
        cli("fit", "--config=molrg/dae", f"--model.timesteps={levels}", f"--trainer.default_root_dir={folder}", *quick)
    both, alone = (diffprobe.load(folder) for folder in ("both", "alone"))
    (sigma,) = alone.levels.only
    torch.testing.assert_close(both.at(sigma).state_dict(), alone.at(sigma).state_dict(), atol=1e-4, rtol=0)
