import pandas as pd
import pytest
import torch
from helpers import randomised, small_denoiser, toy_arrays, toy_images
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

import diffprobe
from diffprobe.networks import MLP
from diffprobe.sweeps.baselines import untrained
from diffprobe.theory import Mixture

GRID = {"sigmas": [0.06, 0.3, 1.0]}


def test_baselines_leave_the_model_alone():
    denoiser = small_denoiser()
    alone = diffprobe.sweep(denoiser, toy_arrays(), cache=False, **GRID)
    table = diffprobe.sweep(denoiser, toy_arrays(), baselines=["pixels", "untrained"], cache=False, **GRID)
    assert table["model"].value_counts().to_dict() == {"small": 3, "baseline/untrained": 3, "baseline/pixels": 1}
    assert table[table["model"] == "small"]["value"].tolist() == alone["value"].tolist()


def test_the_untrained_baseline_owes_nothing_to_the_trained_weights():
    first, second = small_denoiser(), small_denoiser()
    options = {"sigmas": 0.3, "baselines": "untrained", "metrics": ["csnr", "icr"]}
    a, b = (
        diffprobe.sweep(model, toy_arrays(), **options).groupby("model")["value"].agg(list) for model in (first, second)
    )
    assert a["baseline/untrained"] == b["baseline/untrained"]
    assert not set(a["small"]) & set(b["small"] + a["baseline/untrained"])
    assert untrained(first, 0).network.dec["8x8_aux_conv"].weight.abs().max() < 1e-5  # as it is initialised


def test_the_untrained_baseline_resets_attention_and_bare_parameters():
    network = nn.Sequential(nn.Flatten(2), nn.TransformerEncoderLayer(64, 2, 8, batch_first=True))
    network.register_parameter("position", nn.Parameter(torch.ones(1, 3, 64)))
    network.register_parameter("gain", nn.Parameter(torch.ones(3)))
    encoder = diffprobe.wrap_encoder(randomised(network), (3, 8, 8))
    for trained, fresh in zip(encoder.parameters(), untrained(encoder, 0).parameters(), strict=True):
        assert not torch.equal(trained, fresh)
    assert untrained(encoder, 0).network.position.abs().max() < 0.1


def test_pixels_are_scikit_learns_probe_on_the_images():
    arrays = toy_arrays(200, 200)
    row = diffprobe.sweep(small_denoiser(), arrays, sigmas=0.3, baselines="pixels", precision="bf16").iloc[-1]
    train, test = (toy_images(arrays, role).flatten(1) for role in ("train", "test"))
    scaler = StandardScaler().fit(train)
    peer = LogisticRegression(alpha=1 / row["probe_c"], tol=1e-8).fit(scaler.transform(train), arrays["train_labels"])
    assert row["value"] == pytest.approx(peer.score(scaler.transform(test), arrays["test_labels"]), abs=0.006)
    assert row["precision"] == "32" and pd.isna(row["sigma"])


def test_any_encoder_is_a_baseline_with_the_values_that_it_has_alone():
    others = [diffprobe.wrap_encoder(nn.Sequential(nn.Conv2d(3, 2, 3)), (3, 8, 8), name="net") for _ in range(2)]
    other_denoiser = small_denoiser("ddpm")
    options = {"readouts": ["mean", "max"], "shots": 10}
    table = diffprobe.sweep(
        small_denoiser(), toy_arrays(), sigmas=[0.002, 0.3], baselines=[*others, other_denoiser], **options
    )
    assert table["model"].value_counts().to_dict() == {"small": 4, "baseline/net": 4, "baseline/small": 2}
    assert set(table.query("model == 'baseline/small'")["sigma"]) == {0.3}  # a DDPM does not reach 0.002
    alone = [value for other in others for value in diffprobe.sweep(other, toy_arrays(), **options)["value"]]
    assert table.query("model == 'baseline/net'")["value"].tolist() == alone
    assert others[0].provenance.name == "net"


def test_the_theory_stands_beside_its_closed_forms():
    options = {
        "sigmas": 0.4,
        "inputs": ["clean", "noisy"],
        "metrics": ["probe_accuracy", "csnr"],
        "baselines": "theory",
    }
    denoiser = diffprobe.wrap(MLP((10,)), (10,), "edm")
    table = diffprobe.sweep(denoiser, "molrg", probe_size=500, test_size=3000, **options)
    values = table.groupby(["model", "metric"])["value"].agg(list)
    assert values["theory/theorem1", "csnr"] == [Mixture().theorem1(0.4)]
    assert values["theory/bayes", "probe_accuracy"][0] == pytest.approx(0.822, abs=1e-3)
    assert values["theory/optimal_posterior", "probe_accuracy"] == pytest.approx(
        values["theory/bayes", "probe_accuracy"], abs=0.025
    )
