"""Every command and metric on pretend CUDA tensors."""

import numpy as np
import pandas as pd
import pytest
import torch
from diffusers_parts import stable_diffusion_pipeline
from helpers import fit, results, small_denoiser, small_encoder, toy_arrays, toy_scenes, write_config
from pretend_cuda import CARD

import diffprobe
from diffprobe.metrics.catalog import METRICS

pytestmark = pytest.mark.slow

START = "Running on the GPU (Pretend card), 1 process, precision "


def waits_in_a_batch(card):
    return set(card.waits_in("_run_batch", "generate_batch", "sampling_taps", "counting_taps", except_in=["model"]))


def test_the_pretend_card_fails_and_waits_where_a_real_one_would(card):
    on_card = torch.ones(3, device="cuda")
    assert (2 * on_card[1:]).device == CARD and on_card.cpu().is_cpu
    with pytest.raises(RuntimeError, match="same device"):
        on_card + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        on_card.numpy()
    with pytest.raises(RuntimeError, match="indices"):
        torch.ones(3)[on_card.long()]

    def step():
        float(on_card.sum())
        torch.ones(3).to(CARD, non_blocking=True)
        torch.ones(3).pin_memory().to(CARD, non_blocking=True)

    step()
    assert len(card.waits_in("step")) == 2


@pytest.mark.parametrize("metric", METRICS)
def test_a_metric_has_the_value_that_it_has_on_the_cpu(cli, card, metric):
    model, data = small_denoiser(), toy_arrays()
    if metric == "segmentation_miou":
        data = toy_scenes()
    if metric == "seen_gap":
        write_config(changes={"data.init_args.subset_size": 30, "probe": None, "csnr": None, "trainer.precision": 32})
        fit(cli, "--trainer.max_steps=1")
        model, data = "run", None
    options = {"metrics": metric, "sigmas": [0.06, 0.3, 1.0], "inputs": "noisy", "precision": 32, "cache": False}
    options |= {"samples": 8, "encoder": small_encoder(), "baselines": ["untrained"]}
    found = diffprobe.sweep(model, data, **options)
    assert card.operations and not waits_in_a_batch(card)
    expected = diffprobe.sweep(model, data, device="cpu", **options)
    np.testing.assert_allclose(found["value"], expected["value"], rtol=2e-3, atol=1e-5)


@pytest.mark.draws
def test_every_command_runs_and_starts_with_its_hardware(cli, card):
    network = "model.init_args.network.init_args"
    extras = {"samples": "SampleGrid", "feature_maps": "FeatureMaps", "generalization": {"samples": 4}}
    write_config(changes={f"{network}.classes": 3, "trainer.max_epochs": 1, **extras})
    commands = [
        ["fit", "--config=config.yaml"],
        ["fit", "--config=config.yaml", "--trainer.max_epochs=2"],
        *([name, "--config=config.yaml"] for name in ("validate", "test", "predict")),
        ["sweep", "run", "--sigmas=0.1", "--baselines=[pixels]", "--export=true", "--condition=labels", "--out=swept"],
        ["search", "run", "--sigmas=[0.1,1]", "--layers=dec.4x4*", "--out=found"],
        ["apply", "found", "--data=toy.npz", "--out=applied.csv"],
        ["show", "run", "--out=shown"],
        ["sample", "run", "--samples=3", "--steps=3", "--out=sampled"],
    ]
    for command in commands:
        before = card.operations
        assert cli(*command).startswith(f"{START}bf16\n")
        assert card.operations > before
    before = card.operations
    assert cli("figure", "fig9", "--scale=smoke", "--out=drawn").startswith(f"{START}auto\n")
    assert card.operations > before
    assert results("run")["step"].max() == 8 and len(pd.read_csv("applied.csv")) == 23
    assert not waits_in_a_batch(card)


@pytest.mark.all_conventions
def test_a_latent_text_model_is_swept_and_fine_tuned_as_on_the_cpu(cli, card):
    stable_diffusion_pipeline().save_pretrained("origin")
    options = {"sigmas": 0.3, "metrics": ["csnr", "icr"], "icr_size": 20, "precision": 32, "cache": False}
    found, expected = (diffprobe.sweep("origin", toy_arrays(), device=device, **options) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found["value"], expected["value"], rtol=2e-3)
    assert not waits_in_a_batch(card)
    write_config(changes={"model.init_args.init_from": "origin", "trainer.max_steps": 2, "probe": None, "csnr": None})
    card.waits.clear()
    assert fit(cli).startswith(START)
    assert not card.waits_in("training_step")
