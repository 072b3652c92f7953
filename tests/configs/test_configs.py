from pathlib import Path

import pytest

from diffprobe.commands.train import TrainingCLI
from diffprobe.configs import read_config, read_value, shipped_names

HUB_MODELS = {"flowers102/latent_sit": "stabilityai/sd-vae-ft-mse"}


@pytest.mark.parametrize("name", [name for name in shipped_names() if name != "hardware/slurm"])
def test_shipped_configs_build(name, hub_model):
    if name in HUB_MODELS:
        hub_model(HUB_MODELS[name], "config.json")
    base = ["--config=cifar10/edm"] if name.startswith(("data/", "hardware/")) else []
    cli = TrainingCLI("fit", [*base, f"--config={name}", "--trainer.precision=32"])
    assert cli.trainer.max_steps > 0 or cli.trainer.max_epochs > 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configs_as_people_write_them(encoding):
    Path("mine.yaml").write_bytes("lr: 1e-4\r\nsteps: 1e5\r\nseed: 010\r\ntime: 12:30\r\nname: é\r\n".encode(encoding))
    assert read_config("mine.yaml") == {"lr": 1e-4, "steps": 100000, "seed": 10, "time": "12:30", "name": "é"}
    assert isinstance(read_value("1e5"), int)
