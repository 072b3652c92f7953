import json
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    UNET,
    fit,
    results,
    same_weights,
    toy_arrays,
    toy_images,
    write_config,
)
from lightning.pytorch.callbacks import EMAWeightAveraging, StochasticWeightAveraging, WeightAveraging
from tqdm import tqdm

import diffprobe
from diffprobe.callbacks import CSNR, Evaluator, LinearProbe
from diffprobe.datamodules import Arrays
from diffprobe.lightning_modules import Diffusion
from diffprobe.networks import DDPMpp

EXTRAS = {"generalization": {"samples": 5, "every_n_epochs": 1}, "samples": {"samples": 3, "every_n_steps": 5}}


def test_callbacks_do_not_change_the_weights(cli):
    write_config(changes=EXTRAS)
    fit(cli)
    no_callbacks = [f"--{key}=null" for key in ("probe", "csnr", *EXTRAS)]
    fit(cli, *no_callbacks, out="bare")
    fit(cli, *no_callbacks, "--seed_everything=1", out="other")
    assert same_weights("run", "bare") and not same_weights("run", "other")


def test_the_training_bar_shows_the_latest_probe(cli, monkeypatch):
    shown = []
    monkeypatch.setattr(tqdm, "set_postfix_str", lambda bar, text, refresh: shown.append(text))
    write_config(changes={"csnr": None, "trainer.max_epochs": 2})
    fit(cli)
    best = results("run").query("step == 4")["validation"].max()
    assert "probe_accuracy" not in shown[0] and shown[2].endswith(f", probe_accuracy {best:.3g}")


@pytest.mark.slow
def test_lightnings_callbacks_monitor_the_curve(cli):
    monitor = {"monitor": "probe_accuracy/best", "mode": "max"}
    watchers = [
        {"class_path": "EarlyStopping", "init_args": monitor | {"patience": 2, "min_delta": 1.0}},
        {"class_path": "ModelCheckpoint", "init_args": monitor | {"dirpath": "best", "every_n_epochs": 2}},
    ]
    write_config(changes={"trainer": {"callbacks": watchers, "max_epochs": 50}, "probe.every_n_epochs": 2})
    for _ in range(2):
        fit(cli)
        assert results("run")["step"].unique().tolist() == [8, 16, 24]
    held_out = results("run").query("metric == 'probe_accuracy'").groupby("step")["validation"].max()
    assert diffprobe.load(next(Path("best").iterdir())).provenance.step == held_out.idxmax()


def test_callbacks_work_in_a_users_module():
    class Own(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = DDPMpp((3, 8, 8), **UNET)
            self.denoiser = diffprobe.wrap(self.net, (3, 8, 8), "edm", name="own")

        def training_step(self, batch):
            assert self.net.training
            return (self.net(batch + torch.randn_like(batch), torch.zeros(len(batch))) - batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    trained = []
    for callbacks in ([], [LinearProbe(data=toy_arrays(), sigmas=[0.1])]):
        torch.manual_seed(0)
        module, loader = Own(), torch.utils.data.DataLoader(torch.randn(8, 3, 8, 8), 4, shuffle=True)
        lightning.Trainer(max_epochs=2, callbacks=callbacks, accelerator="cpu", default_root_dir="run").fit(
            module, loader
        )
        trained.append(module.state_dict())
    with pytest.raises(diffprobe.InputError, match="earlier own"):
        lightning.Trainer(max_epochs=1, callbacks=callbacks, default_root_dir="run").fit(Own(), loader)
    torch.testing.assert_close(*trained, atol=0, rtol=0)
    assert results("run")[["model", "step"]].to_numpy().tolist() == [["own", 2], ["own", 4]]


def train(*callbacks, root="run", **options):
    module = Diffusion(lambda shape: DDPMpp(shape, **UNET))
    trainer = lightning.Trainer(
        max_epochs=2, callbacks=list(callbacks), default_root_dir=root, enable_progress_bar=False, **options
    )
    np.savez("toy.npz", **toy_arrays())
    trainer.fit(module, datamodule=Arrays("toy.npz", batch_size=32))
    return trainer, module


@pytest.mark.parametrize(
    "change",
    [
        {"shots": 5},
        {"label_noise": 0.4},
        {"probe_size": 30},
        {"test_size": 15},
        {"readouts": "max"},
        {"seed": 1},
        {"precision": "bf16"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_two_probes_each_get_their_rows_and_their_scalars(change):
    common = {"sigmas": [0.1, 1.0], "precision": 32}
    trainer, module = train(LinearProbe(**common), LinearProbe(**common | change))
    table = diffprobe.read_results("run").query("step == 4")
    alone = pd.concat([diffprobe.sweep(module.denoiser, toy_arrays(), **common | each) for each in ({}, change)])
    columns = ["sigma", "value", "validation", "n", "probe_c"]
    assert sorted(table[columns].to_numpy().tolist()) == sorted(alone[columns].to_numpy().tolist())
    best = [name for name in trainer.callback_metrics if name.endswith("/best")]
    assert len(best) == 2 and best[0] == "probe_accuracy/best"
    assert [trainer.callback_metrics[name] for name in best] == pytest.approx(
        [alone["validation"][:2].max(), alone["validation"][2:].max()]
    )
    assert len(json.loads(Path("run/manifest.json").read_bytes())["callbacks"]) == 2


def test_two_data_sets_of_one_name_stay_apart():
    train(*(LinearProbe(data=toy_arrays(), sigmas=0.1), LinearProbe(data=toy_arrays(classes=2), sigmas=0.1)))
    assert results("run").groupby("dataset").size().tolist() == [2, 2]


def test_requests_share_their_passes_keep_their_schedules_and_stay_unchanged(passes):
    requests = [CSNR(), LinearProbe(sigmas=[0.1, 1.0]), LinearProbe(2, sigmas=[0.1, 1.0], metrics="knn_accuracy")]
    before = repr(requests)
    trainer, _ = train(*requests)
    assert sum(passes) == 2 * 2 * 84 and repr(requests) == before
    steps = results("run").groupby("metric")["step"].unique().map(list).to_dict()
    assert steps == {"csnr": [2, 4], "knn_accuracy": [4], "probe_accuracy": [2, 4]}
    assert sum(isinstance(callback, Evaluator) for callback in trainer.callbacks) == 1


def test_the_last_step_is_exported():
    _, module = train(LinearProbe(sigmas=0.1, export=True, precision=32))
    (path,) = Path("run/features").iterdir()
    (expected,) = module.denoiser.features(toy_images(toy_arrays()), 0.1).values()
    np.testing.assert_allclose(np.load(path)["test_features"], expected, atol=1e-5)


class EachEpoch(WeightAveraging):
    def should_update(self, step_idx=None, epoch_idx=None):
        return epoch_idx is not None


@pytest.mark.parametrize(
    "averager", [lambda: EMAWeightAveraging(decay=0.9), EachEpoch, lambda: StochasticWeightAveraging(0.05, 1)]
)
@pytest.mark.parametrize("probe_first", [False, True])
def test_a_users_module_is_probed_with_the_averaged_weights_that_fit_leaves(averager, probe_first):
    class Own(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.denoiser = diffprobe.wrap(DDPMpp((3, 8, 8), **UNET), (3, 8, 8), "edm")

        def training_step(self, clean):
            return (self.denoiser(clean + torch.randn_like(clean), 1.0) - clean).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.02)

    def train_for(epochs):
        torch.manual_seed(0)
        module, callbacks = Own(), [averager(), LinearProbe(data=toy_arrays(), **options)]
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            max_epochs=epochs,
            callbacks=callbacks[::-1] if probe_first else callbacks,
            default_root_dir=f"{epochs}",
            **quiet,
        )
        trainer.fit(module, torch.utils.data.DataLoader(toy_images(toy_arrays()), 8))
        return diffprobe.sweep(module.denoiser, toy_arrays(), **options)["value"][0], callbacks[0]

    options = {"sigmas": 1.0, "metrics": "csnr", "precision": 32}
    after_three, used = train_for(3)
    assert results("3")["value"].iloc[-1] == pytest.approx(after_three, rel=1e-6)
    if isinstance(used, EMAWeightAveraging):  # also on the way
        assert results("3")["value"][1] == pytest.approx(train_for(2)[0], rel=1e-6)
