from pathlib import Path

import lightning
import pytest
import torch
from helpers import UNET, fit, results, same_weights, toy_arrays, write_config

import diffprobe
from diffprobe.callbacks import LinearProbe
from diffprobe.networks import DDPMpp

EXTRAS = {"generalization": {"samples": 5, "every_n_epochs": 1}, "samples": {"samples": 3, "every_n_steps": 5}}


def test_callbacks_do_not_change_the_weights(cli):
    write_config(changes=EXTRAS)
    fit(cli)
    fit(cli, *(f"--{key}=null" for key in ("probe", "csnr", *EXTRAS)), out="bare")
    fit(cli, "--seed_everything=1", "--probe=null", out="other")
    assert same_weights("run", "bare") and not same_weights("run", "other")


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
