from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fit, results, small_denoiser, toy_arrays, toy_images, write_config
from torch import nn

import diffprobe
from diffprobe import InputError
from diffprobe.theory import Mixture


def exported(folder):
    (path,) = Path(folder, "features").iterdir()
    return torch.from_numpy(np.load(path)["test_features"])


@pytest.mark.parametrize(("condition", "name"), [(None, None), (1, "class 1"), ("labels", "labels")])
def test_a_condition_reaches_the_network_and_the_rows(condition, name):
    denoiser, arrays, seen = small_denoiser(classes=3), toy_arrays(), []
    table = diffprobe.sweep(denoiser, arrays, "out", sigmas=0.5, condition=condition, export=True, precision=32)
    assert table["condition"].dropna().tolist() == ([name] if name else [])
    classes = {None: torch.full((23,), 3), 1: torch.ones(23).long(), "labels": torch.tensor(arrays["test_labels"])}
    denoiser.network.enc["4x4_block0"].register_forward_hook(lambda *call: seen.append(call[2].mean((2, 3)).detach()))
    denoiser.network(toy_images(arrays) / 0.5**0.5, torch.tensor([0.5]).log() / 4, classes[condition])
    torch.testing.assert_close(exported("out"), seen[0], atol=1e-5, rtol=1e-4)


def test_the_cache_and_a_folder_keep_conditions_apart(passes):
    denoiser, arrays = small_denoiser(classes=3), toy_arrays()

    def cost(condition, out="out"):
        passes.clear()
        diffprobe.sweep(denoiser, arrays, out, sigmas=0.5, condition=condition)
        return sum(passes)

    assert [cost(None), cost(0), cost(1), cost("labels"), cost(1, out=None)] == [84, 84, 84, 84, 0]
    assert len(results("out")) == 4
    arrays["test_labels"] = (arrays["test_labels"] + 1) % 3
    assert [cost(None, out=None), cost("labels", out=None)] == [0, 23]


def test_a_tensor_passes_through_a_users_module_untouched():
    class Prompted(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.mix = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 3, 1)

        def forward(self, x, c_noise, tokens):
            return self.mix(self.stem(x) * tokens.sum(1)[..., None, None])

    with pytest.raises(InputError, match="null_condition"):
        diffprobe.wrap(Prompted(), (3, 8, 8), "x0")
    denoiser = diffprobe.wrap(Prompted(), (3, 8, 8), "x0", ["mix"], null_condition=torch.zeros(1, 5, 4))
    x, prompts = torch.randn(2, 3, 8, 8), [torch.randn(1, 7, 4), torch.randn(1, 7, 4)]
    assert torch.equal(denoiser(x, 0.1, prompts[0]), denoiser.network(x, None, prompts[0]))
    for condition in (None, *prompts):
        diffprobe.sweep(denoiser, toy_arrays(), "out", sigmas=0.1, layers="mix", condition=condition)
    table = results("out")
    assert table["condition"].nunique() == 2 and table["value"][0] < 0.4 < table["value"][1:].min()


@pytest.mark.parametrize(
    ("condition", "classes", "cause"),
    [(7, 3, "classes 0 to 2"), (0.5, 3, "whole number"), ("cat", 3, "unknown condition"), ("labels", 4, "not its own")],
)
def test_a_bad_condition_is_named(condition, classes, cause):
    with pytest.raises(InputError, match=cause):
        diffprobe.sweep(small_denoiser(classes=classes), toy_arrays(), condition=condition)


@pytest.mark.slow
def test_a_trained_conditional_model_samples_the_class_that_it_is_asked_for(cli):
    data = ["--data.d=2", "--data.delta=0.05", "--data.test_size=20", "--probe=null", "--csnr=null"]
    model = ["--model.network.classes=3", "--model.preconditioning=edm", "--model.lr=3e-3", "--model.label_dropout=0.3"]
    cli("fit", "--config=molrg/diffusion", *data, *model, "--trainer.max_steps=600", "--trainer.default_root_dir=run")
    found = {}
    for condition in ("null", "2", "labels"):
        cli("sample", "run", f"--condition={condition}", "--samples=300", f"--out={condition}")
        samples = torch.from_numpy(np.load(f"{condition}/samples.npz")["samples"])
        found[condition] = Mixture(d=2, delta=0.05).class_weights(samples, 0.0).argmax(1)
    assert (found["2"] == 2).float().mean() > 0.95
    assert (found["labels"] == torch.arange(300) % 3).float().mean() > 0.95
    assert found["null"].bincount().min() > 50


def test_conditional_daes_and_callbacks(cli):
    changes = {"model.class_path": "PerNoiseDAE", "model.init_args.sigmas": [0.06, 0.6], "probe.condition": "labels"}
    write_config(changes=changes | {"model.init_args.network.init_args.classes": 3, "trainer.max_epochs": 1})
    fit(cli)
    cli("sweep", "run", "--condition=labels", "--metrics=[probe_accuracy,csnr]", "--out=swept")
    pd.testing.assert_frame_equal(results("run"), results("swept"))
    assert "test_loss" in cli("test", "--config=run/config.yaml")
