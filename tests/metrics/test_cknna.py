import runpy

import numpy as np
import pytest
import torch
from helpers import ROOT, small_denoiser, small_encoder, toy_arrays, toy_images
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import diffprobe
from diffprobe import InputError
from diffprobe.metrics import CKNNA
from diffprobe.metrics.cknna import cknna

dense_cknna = runpy.run_path(str(ROOT / "benchmarks/dense_cknna.py"))["dense_cknna"]


def test_it_gives_the_authors_value(reference):
    stored = load_file(reference / "cknna.safetensors")
    assert cknna(stored["a"], stored["b"]).value == pytest.approx(float(stored["cknna"]), abs=1e-5)


@given(st.integers(0, 99), st.integers(20, 120), st.floats(0.1, 2))
def test_it_agrees_with_the_dense_formula(seed, count, noise):
    a, error = torch.randn(2, count, 9, generator=torch.Generator().manual_seed(seed))
    b = (a + noise * error)[:, :6] + 0.5
    assert cknna(a, b).value == pytest.approx(dense_cknna(a, b), abs=1e-4)


def test_its_interval_is_as_wide_as_its_spread():
    estimates = [cknna(x, x + 0.7 * torch.randn_like(x)) for x in torch.randn(60, 300, 16)]
    claimed = np.mean([(estimate.high - estimate.low) / 3.92 for estimate in estimates])
    assert claimed == pytest.approx(np.std([estimate.value for estimate in estimates]), rel=0.25)


def test_a_sweep_finds_the_layer_that_is_the_encoder():
    model, arrays = small_denoiser(), toy_arrays(30, 90)
    stem = model.network.enc["8x8_conv"]
    encoder = diffprobe.wrap_encoder(torch.nn.Sequential(stem), (3, 8, 8), ["0"], "0", "stem")
    options = {"metrics": "cknna", "encoder": encoder, "sigmas": 0.8660254, "layers": "enc.*"}  # c_in is 1 there
    table = diffprobe.sweep(model, arrays, **options)
    (best,) = table.attrs["summary"]
    assert (best["layer"], best["encoder"], best["chosen_on"], best["n"]) == ("enc.8x8_conv", "stem", "test part", 60)
    assert best["value"] == pytest.approx(1, abs=1e-3)
    own = model.features(toy_images(arrays), 0.8660254)[model.bottleneck]
    expected = dense_cknna(own, encoder.features(toy_images(arrays))["0"])
    assert table["value"].iloc[-1] == pytest.approx(expected, abs=1e-3)


def test_it_needs_neither_labels_nor_a_test_split():
    images = {"images": toy_arrays()["train_images"]}
    (row,) = diffprobe.sweep(small_denoiser(), images, metrics="cknna", encoder="pixels", sigmas=0.1).to_dict("records")
    assert (row["split"], row["n"], row["validation"]) == ("train", 61, row["value"])


def test_encoders_of_one_name_never_share_rows():
    model, first, second = small_denoiser(), small_encoder(), small_encoder()
    for encoder in (first, second):
        diffprobe.sweep(model, toy_arrays(), "out", metrics="cknna", encoder=encoder, sigmas=0.1)
    assert diffprobe.read_results("out")["value"].nunique() == 2
    with pytest.raises(InputError, match="two different metrics"):
        diffprobe.sweep(model, toy_arrays(), metrics=[CKNNA(first), CKNNA(second)])


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda: "dino", "unknown encoder 'dino'"),
        (small_denoiser, "is a denoiser"),
        (torch.nn.Identity, "wrap_encoder"),
        (lambda: small_encoder((3, 4, 4)), r"takes \(3, 4, 4\)"),
    ],
)
def test_a_wrong_encoder_is_named(encoder, message):
    with pytest.raises(InputError, match=message):
        diffprobe.sweep(small_denoiser(), toy_arrays(), metrics="cknna", encoder=encoder())
