from pathlib import Path

import torch
from helpers import fit, weights, write_config

import diffprobe


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(cli, monkeypatch):
    from diffprobe.lightning_modules import Diffusion

    loss = Diffusion.loss
    monkeypatch.setattr(
        Diffusion, "loss", lambda self, *a: loss(self, *a) * (torch.nan if self.global_step >= 6 else 1)
    )
    write_config(changes={"checkpoint.every_n_steps": 5})
    assert "step 5 is kept" in fit(cli, fails=True)
    assert diffprobe.load("run").provenance.step == 5
    assert all(value.isfinite().all() for value in weights("run").values())


def test_a_failed_write_is_an_error_and_spares_the_checkpoint(cli, monkeypatch):
    write_config(changes={"probe": None, "csnr": None})
    fit(cli, "--trainer.max_epochs=1")

    def full_disk(content, file):
        file.write(b"half")
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(torch, "save", full_disk)
    assert "cannot write" in fit(cli, fails=True)
    assert diffprobe.load("run").provenance.step == 4 and len(list(Path("run/checkpoints").iterdir())) == 1
