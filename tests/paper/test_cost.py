from pathlib import Path

import pytest
import torch
import yaml

from diffprobe.configs import merged, read_config
from diffprobe.paper import Run
from diffprobe.paper.cost import training_cost

NETWORK = "model.init_args.network"
MLP_RUN = {
    "model": {"class_path": "Diffusion", "init_args": {"network": "MLP"}},
    "data": {"class_path": "MoLRG", "init_args": {"train_size": 100}},
}


def cost(*changes, base=MLP_RUN):
    return training_cost(Run("run", merged(base, *changes)))


@pytest.mark.parametrize(
    "budget",
    [
        {"max_samples": 48, "data.init_args.batch_size": 16},
        {"trainer.max_steps": 3, "data.init_args.batch_size": 16},
        {"trainer.max_epochs": 2, "data.init_args": {"batch_size": 10}},
        {"trainer.max_epochs": 2, "trainer.max_steps": -1, "data.init_args": {"batch_size": 10, "epoch_size": 30}},
        {"max_samples": 480, "trainer.max_steps": 2, "trainer.max_epochs": -1, "data.init_args.batch_size": 16},
    ],
)
def test_the_samples_counted_are_those_that_the_run_then_sees(cli, budget):
    config = merged(MLP_RUN, budget, {"trainer.default_root_dir": "run", "probe": None})
    Path("run.yaml").write_text(yaml.safe_dump(config))
    cli("fit", "--config=run.yaml")
    steps = torch.load(next(Path("run").rglob("last.ckpt")), weights_only=True)["global_step"]
    assert cost(budget).samples == steps * config["data"]["init_args"]["batch_size"]


def test_a_shipped_config_is_counted_as_it_is_written():
    """It names its network by a word, with no arguments."""
    written = read_config("cifar10/edm")
    spelt_out = merged(written, {NETWORK: {"class_path": "DDPMpp", "init_args": {"width": 128}}})
    assert cost(base=written) == cost(base=spelt_out)
    assert cost(base=written).samples == 200_000_000


def test_the_cost_follows_the_pixels_and_the_number_of_daes():
    small = read_config("cifar10/small")
    square, wide = (cost({"data.init_args.resolution": size}, base=small) for size in (16, [16, 32]))
    assert wide.operations == pytest.approx(2 * square.operations, rel=0.03)
    daes = cost({"model.class_path": "PerNoiseDAE", "model.init_args.sigmas": [0.1, 1, 2]}, base=small)
    assert daes.operations == pytest.approx(3 * square.operations)


@pytest.mark.parametrize(
    "unknown",
    [
        {"data.class_path": "ImageFolder"},
        {"data": {"class_path": "Arrays", "init_args": {"path": "mine.npz"}}},
        {"data.class_path": "mine.CIFAR10"},
        {f"{NETWORK}.class_path": "mine.Net"},
        {f"{NETWORK}.init_args.widht": 8},
        {"model.class_path": "mine.Diffusion"},
        {"model.class_path": "PerNoiseDAE"},
        {"model.init_args.vae": "some/vae"},
        {"model.init_args.init_from": "some/model"},
        {"max_samples": None, "trainer.max_time": "00:01:00:00"},
    ],
)
def test_what_a_config_does_not_tell_is_not_guessed(unknown):
    assert cost(unknown, base=read_config("cifar10/small")) is None


def test_a_dry_run_says_which_runs_its_total_leaves_out(cli):
    Path("own.py").write_text(
        "from diffprobe.configs import merged, read_config\n"
        "from diffprobe.paper import Run, Source\n"
        "def sources(scale):\n"
        "    small = read_config('cifar10/small')\n"
        "    photos = merged(small, {'data.class_path': 'ImageFolder'})\n"
        "    return [Source('a', Run('small', small)), Source('b', Run('photos', photos))]\n"
        "draw = None\n"
    )
    small, photos, total = cli("figure", "own.py", "--dry_run").splitlines()
    assert "192,000 samples" in small and photos.endswith("not counted")
    assert f"left: {float(small.split()[-2]):.0f} TFLOP" in total and "runs that are not counted" in total
