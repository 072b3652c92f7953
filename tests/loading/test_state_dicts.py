import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers_parts import vae
from helpers import results, toy_arrays
from published_dit import PublishedDiT, sit_estimate

import diffprobe
from diffprobe import InputError


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


def as_scripts_save(raw, ema, **arguments):
    optimizer = torch.optim.AdamW([torch.ones(1, requires_grad=True)]).state_dict()
    return {"model": raw, "ema": ema, "opt": optimizer, "args": Namespace(results_dir=Path("a"), **arguments)}


FILES = {
    "a training script's": as_scripts_save,
    "DataParallel": lambda raw, ema: under("module.", ema),
    "compiled": lambda raw, ema: {"model": raw, "ema": under("module._orig_mod.", ema)},
    "Lightning": lambda raw, ema: {"state_dict": under("net.", raw) | under("net_ema.", ema), "epoch": 3},
    "a plain loop's": lambda raw, ema: {"model_state_dict": raw, "ema_state_dict": ema},
    "ema-pytorch": lambda raw, ema: {"ema": under("online_model.", raw) | under("ema_model.", ema)},
    "AveragedModel": lambda raw, ema: {"model": raw, "ema": under("module.", ema) | {"n_averaged": torch.ones(())}},
}


@pytest.mark.parametrize("layout", FILES)
@torch.no_grad()
def test_the_average_is_found_wherever_it_lies(layout):
    raw, ema, x = PublishedDiT(), PublishedDiT(), torch.randn(2, 3, 8, 8)
    torch.save(FILES[layout](raw.state_dict(), ema.state_dict()), "weights.pt")
    torch.testing.assert_close(diffprobe.load("weights.pt", "sit")(x, 0.7), sit_estimate(ema, x, 0.7, 3))


class Intruder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_in_the_file_is_run():
    state = PublishedDiT().state_dict()
    torch.save(as_scripts_save(state, state, extra=Intruder()), "weights.pt")
    with pytest.raises(InputError, match="more than weights"):
        diffprobe.load("weights.pt", "sit")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "preconditioning", "cause"),
    [
        (lambda state: state, None, "ddpm for DiT, sit or repa"),
        (lambda state: as_scripts_save(state, state, path_type="GVP"), "sit", "path_type GVP"),
        (lambda state: {"teacher": state, "student": state}, "sit", "several networks"),
        (lambda state: {"model": {"init_conv.weight": torch.ones(1)}}, None, "diffprobe.wrap"),
    ],
)
def test_what_cannot_be_known_is_refused(content, preconditioning, cause):
    torch.save(content(PublishedDiT().state_dict()), "weights.pt")
    with pytest.raises(InputError, match=cause):
        diffprobe.load("weights.pt", preconditioning)


@torch.no_grad()
def test_a_latent_run_is_swept_over_its_steps(cli):
    auto_encoder, network = vae(), PublishedDiT(channels=4, side=4)
    auto_encoder.save_pretrained("vae")
    Path("job/checkpoints").mkdir(parents=True)
    for step in (50_000, 400_000):
        torch.save(as_scripts_save({}, network.state_dict()), f"job/checkpoints/{step:07}.pt")
    denoiser, images = diffprobe.load("job/checkpoints/0400000.pt", "sit", vae="vae"), torch.rand(2, 3, 8, 8)
    latents = 0.18215 * auto_encoder.encode(images).latent_dist.mean
    torch.testing.assert_close(denoiser(denoiser.encode(images), 0.5), sit_estimate(network, latents, 0.5, 3))
    np.savez("toy.npz", **toy_arrays())
    command = "sweep", "job", "--all_checkpoints=true", "--preconditioning=sit", "--data=toy.npz", "--sigmas=0.5"
    assert "vae" in cli(*command, fails=True)
    cli(*command, "--vae=vae", "--out=out")
    assert results("out")[["model", "step"]].to_numpy().tolist() == [["job", 50_000], ["job", 400_000]]
