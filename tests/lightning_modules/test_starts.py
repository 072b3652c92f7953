"""Fine-tuning, and training in an auto-encoder's latents."""

import shutil
from pathlib import Path

import diffusers
import pytest
import torch
from diffusers_parts import stable_diffusion_pipeline, unet, vae
from helpers import fit, results, same_weights, toy_arrays, toy_images, write_config
from published_dit import PublishedDiT

import diffprobe
from diffprobe.lightning_modules import Diffusion

DIT = ["--model.network=DiT", "--model.network.width=16", "--model.network.depth=2"]


def origin_run(cli):
    fit(cli, out="origin")
    return "origin", {}


def origin_unet(cli):
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler(prediction_type="v_prediction")).save_pretrained("origin")
    return "origin", {}


def origin_text(cli):
    stable_diffusion_pipeline().save_pretrained("origin")
    return "origin", {"prompt": "a"}


def origin_sit(cli):
    torch.save({"ema": PublishedDiT().state_dict()}, "origin.pt")
    return "origin.pt", {"preconditioning": "sit"}


@pytest.mark.parametrize("make", [origin_run, origin_unet, origin_text, origin_sit])
def test_fine_tuning_starts_at_the_model_and_moves_it(cli, make):
    write_config(changes={"probe.metrics": ["icr"], "probe.precision": 32, "csnr": None})
    origin, options = make(cli)
    flags = [f"--model.{name}={value}" for name, value in options.items()]
    fit(cli, f"--model.init_from={origin}", "--trainer.max_epochs=1", *flags)
    rows = results("run").query("model == 'diffusion'").groupby("step")["value"].agg(list)
    protocol = {"data": "toy.npz", "sigmas": [0.06, 0.6], "metrics": "icr", "precision": 32}
    before = diffprobe.sweep(diffprobe.load(origin, **options), **protocol)["value"].tolist()
    after = diffprobe.sweep("run", **protocol)["value"].tolist()
    assert rows.to_dict() == {0: pytest.approx(before, abs=1e-5), 4: pytest.approx(after, abs=1e-5)}
    assert after != pytest.approx(before, abs=1e-5)


@pytest.mark.slow
def test_fine_tuning_resumes_exactly_when_its_origin_is_gone(cli):
    write_config()
    origin_unet(cli)
    fit(cli, "--model.init_from=origin", out="whole")
    fit(cli, "--model.init_from=origin", "--trainer.max_epochs=1")
    shutil.rmtree("origin")
    fit(cli, "--model.init_from=origin")
    assert same_weights("run", "whole") and results("run").equals(results("whole"))


def test_what_cannot_be_fine_tuned_is_refused_before_training(cli):
    write_config()
    origin_unet(cli)
    assert "data.resolution" in fit(cli, "--model.init_from=origin", "--data.resolution=4", fails=True)
    assert "records its own" in fit(cli, "--model.init_from=origin", "--model.preconditioning=edm", fails=True)
    assert "no model at" in fit(cli, "--model.init_from=missing", fails=True)
    assert not Path("run/checkpoints/last.ckpt").exists()


@pytest.fixture
def latent_config():
    write_config(changes={"model.init_args.network": "DiT", "model.init_args.vae": "vae", "samples": "SampleGrid"})
    auto_encoder = vae()
    auto_encoder.save_pretrained("vae")
    return auto_encoder


def test_a_latent_run_trains_on_the_latents_of_images_and_mirror_images(cli, latent_config, monkeypatch):
    batches, loss = [], Diffusion.loss
    monkeypatch.setattr(Diffusion, "loss", lambda *arguments: batches.append(arguments[2]) or loss(*arguments))
    fit(cli, *DIT, "--model.network.classes=3", "--model.label_dropout=0.5", "--data.flip=true")
    images = toy_images(toy_arrays(), "train")
    with torch.no_grad():
        expected = 0.18215 * latent_config.encode(torch.cat([images, images.flip(-1)])).latent_dist.mean
    distance, rows = torch.cdist(torch.cat([batch.clean for batch in batches]).flatten(1), expected.flatten(1)).min(1)
    assert distance.max() < 1e-3 and 0.3 < (rows >= len(images)).float().mean() < 0.7
    conditions = torch.cat([batch.condition for batch in batches])
    is_dropped = conditions == 3
    assert 0.3 < is_dropped.float().mean() < 0.7 and torch.equal(conditions[~is_dropped], (rows % 61 % 3)[~is_dropped])


def test_a_latent_run_knows_its_auto_encoder_by_its_weights(cli, latent_config):
    write_config(changes={"model.init_args.network": "DiT", "model.init_args.vae": "vae"})
    fit(cli, *DIT)
    assert diffprobe.load("run").shape == (3, 8, 8) and cli("sample", "run", "--samples=2", "--out=samples")
    Path("vae").rename("moved")
    with pytest.raises(diffprobe.InputError, match="new place"):
        diffprobe.load("run")
    assert diffprobe.load("run", vae="moved").encoded_shape == (4, 4, 4)
    vae().save_pretrained("vae")
    with pytest.raises(diffprobe.InputError, match="another auto-encoder"):
        diffprobe.load("run")
