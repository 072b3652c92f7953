"""Small models, data and runs that several test files use."""

import os
import socket
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from PIL import Image
from torch import nn

from diffprobe import wrap, wrap_encoder
from diffprobe.configs import merged
from diffprobe.networks import DDPMpp

ROOT = Path(__file__).parents[2]
UNET = {"width": 8, "multipliers": [1, 2], "blocks": 1, "attention": []}


def randomised(network, scale=0.1):
    """Fresh networks output almost zero, which would hide most mistakes."""
    with torch.no_grad():
        for weight in network.parameters():
            weight.add_(scale * torch.randn_like(weight))
    return network.eval()


def small_denoiser(preconditioning="edm", shape=(3, 8, 8), classes=0):
    return wrap(randomised(DDPMpp(shape, **UNET, classes=classes)), shape, preconditioning, name="small")


def toy_arrays(train=61, test=23, side=8, classes=3):
    """Images whose class shows in one colour channel's brightness."""
    rng, arrays = np.random.default_rng(0), {}
    for role, count in (("train", train), ("test", test)):
        labels = np.arange(count) % classes
        images = rng.integers(0, 200, (count, side, side, 3)) + 20 * (labels[:, None] == np.arange(3))[:, None, None]
        arrays |= {f"{role}_images": images.astype(np.uint8), f"{role}_labels": labels}
    return arrays


def toy_scenes(train=24, test=12, side=8, scale=2):
    """Images of four quarters, each brightest in its class's colour, with masks `scale` times as fine."""
    rng, arrays = np.random.default_rng(0), {}
    for role, count in (("train", train), ("test", test)):
        classes = rng.integers(0, 3, (count, 2, 2)).repeat(side // 2, 1).repeat(side // 2, 2)
        images = rng.integers(0, 160, (count, side, side, 3)) + 90 * (classes[..., None] == np.arange(3))
        masks = classes.repeat(scale, 1).repeat(scale, 2)
        masks[:, 0] = 255
        arrays |= {f"{role}_images": images.astype(np.uint8), f"{role}_masks": masks.astype(np.uint8)}
    return arrays


def small_encoder(shape=(3, 8, 8), name="reference"):
    return wrap_encoder(nn.Sequential(nn.Conv2d(shape[0], 12, 3), nn.Tanh()), shape, ["1"], "1", name)


class Memorizer(nn.Module):
    """Its layer `recall` knows the class of the images that it has seen, and no other. `look` is an honest feature."""

    def __init__(self, has_seen, labels):
        super().__init__()
        self.register_buffer("seen", has_seen.flatten(1))
        self.register_buffer("answers", nn.functional.one_hot(torch.as_tensor(labels)).float())
        self.recall, self.look = nn.Identity(), nn.Identity()

    def forward(self, x, c_noise):
        distance, nearest = torch.cdist(x.flatten(1), self.seen).min(1)
        self.recall(self.answers[nearest] * (distance < 0.1)[:, None])
        self.look(x[:, :, :4, :4].mean((2, 3)))
        return x


def memorizer(arrays, rows=slice(None)):
    network = Memorizer(toy_images(arrays, "train")[rows], arrays["train_labels"][rows])
    layouts = {"recall": "BC", "look": "BC"}
    return wrap(network, (3, 8, 8), "x0", layers=list(layouts), layouts=layouts, name="memorizer")


def save_picture(path, label=0, side=8):
    """Noise whose brightest colour is the label, and that depends on the path alone."""
    pixels = np.random.default_rng(zlib.crc32(str(path).encode())).integers(0, 100, (side, side, 3))
    pixels[..., label] += 150
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def toy_images(arrays, role="test"):
    return torch.from_numpy(arrays[f"{role}_images"]).permute(0, 3, 1, 2) / 127.5 - 1


def write_config(folder=Path(), changes=None, name="config.yaml"):
    """A UNet with dropout and EMA: 4 steps an epoch, 12 in all."""
    if not (folder / "toy.npz").exists():
        np.savez(folder / "toy.npz", **toy_arrays())
    network = {"class_path": "DDPMpp", "init_args": UNET | {"dropout": 0.2}}
    config = {
        "model": {"class_path": "Diffusion", "init_args": {"network": network, "ema_half_life": 64, "ema_rampup": 1.0}},
        "data": {"class_path": "Arrays", "init_args": {"path": str(folder.absolute() / "toy.npz"), "batch_size": 16}},
        "trainer": {"max_epochs": 3, "default_root_dir": "run", "log_every_n_steps": 2},
        "probe": {"sigmas": [0.06, 0.6]},
        "csnr": "CSNR",
    }
    (folder / name).write_text(yaml.safe_dump(merged(config, changes or {})))
    return folder / name


def fit(cli, *arguments, out="run", fails=False):
    return cli("fit", "--config", "config.yaml", "--trainer.default_root_dir", out, *arguments, fails=fails)


def weights(run):
    return torch.load(Path(run, "checkpoints/last.ckpt"), weights_only=True)["state_dict"]


def same_weights(a, b):
    a, b = weights(a), weights(b)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def results(folder):
    table = pd.read_csv(Path(folder, "results.csv"))
    return table.sort_values(["model", "step", "metric", "sigma", "layer", "input"], ignore_index=True)


def start(*arguments, launcher=(), cwd=None, **environment):
    command = [sys.executable, *map(str, launcher), "-m", "diffprobe", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, cwd=cwd, **pipes)


def finish(process, expected=0):
    """Waits until the process and every rank that it started have closed their output."""
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == expected, output
    return output


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
