import shutil

import diffusers
import pytest
import timm
import torch
import transformers
from helpers import fit, randomised, results, save_picture, small_denoiser, toy_arrays, write_config

import diffprobe
from diffprobe import InputError
from diffprobe.datasets import open_data
from diffprobe.denoisers import DenoiserBank
from diffprobe.networks import DiT


def dit():
    return diffprobe.wrap(randomised(DiT((3, 8, 8), width=16, depth=2)), (3, 8, 8), "sit")


def bank():
    return DenoiserBank({0.1: small_denoiser(), 1.0: small_denoiser()})


def diffusers_dit():
    sizes = {"num_attention_heads": 2, "attention_head_dim": 4, "num_layers": 2, "num_embeds_ada_norm": 3}
    return diffprobe.wrap(diffusers.DiTTransformer2DModel(in_channels=3, sample_size=8, **sizes), (3, 8, 8), "ddpm")


@pytest.mark.parametrize(
    ("make", "size"), [(small_denoiser, (16, 24)), (bank, (16, 24)), (dit, (4, 24)), (diffusers_dit, (16, 16))]
)
def test_maps_follow_the_resolution_and_the_model_stays_as_it_was(make, size):
    model = make()
    resized = model.at_resolution(size)
    (maps,) = resized.features(torch.rand(2, 3, *size), 0.1, readout="none").values()
    assert maps.shape[2:] == (size[0] // 2, size[1] // 2) and resized.resolution == size
    assert (model.shape, model.resolution) == ((3, 8, 8), None) and model.at_resolution(8) is model


def test_tokens_keep_their_places():
    model = dit().at_resolution((8, 16))
    images = torch.zeros(2, 3, 8, 16)
    images[1, :, 2:4, 12:14] = 5
    plain, marked = model.features(images - 1, 0.1, "blocks.0", "none")["blocks.0"]
    assert divmod(int((marked - plain).norm(dim=0).argmax()), 8) == (1, 6)


@pytest.mark.parametrize("make", [small_denoiser, dit])
def test_a_size_that_the_network_cannot_take_is_refused(make):
    with pytest.raises(InputError, match="cannot run at 9 x 9"):
        make().at_resolution(9)


def test_only_an_asked_resolution_changes_a_denoisers_size():
    model, arrays = small_denoiser(), toy_arrays(side=16)
    with pytest.raises(InputError, match="set resolution"):
        diffprobe.sweep(model, arrays)
    table = diffprobe.sweep(model, arrays, resolution=16, sigmas=0.1, baselines=["untrained", dit(), "pixels"])
    assert table["resolution"].fillna("").tolist() == ["16x16", "16x16", "16x16", ""]
    assert "resolution" not in diffprobe.sweep(model, arrays, resolution=8, sigmas=0.1)


def test_a_runs_training_images_stay_out_of_the_test_split_at_any_resolution(cli):
    for number in range(30):
        save_picture(f"photos/{number % 2}/{number}.png", number % 2, side=16)
    data = {"data.class_path": "ImageFolder", "data.init_args": {"path": "photos", "resolution": 8}}
    probe = {"probe.resolution": 16, "probe.sigmas": [0.1], "csnr": None}
    write_config(changes=data | probe | {"trainer.max_epochs": 1})
    fit(cli)
    assert results("run")[["resolution", "n"]].to_numpy().tolist() == [["16x16", 6]]
    model = diffprobe.load("run")
    assert torch.equal(open_data(None, model, resolution=16).test.index, open_data(None, model).test.index)
    shutil.copytree("photos", "labelled")
    for number in range(30, 36):  # they move the automatic split
        save_picture(f"labelled/{number % 2}/{number}.png", number % 2, side=16)
    larger = open_data("labelled", model, resolution=16)
    assert torch.equal(larger.test.index, open_data("labelled", model).test.index) and larger.test.shape == (3, 16, 16)
    assert "that are in photos" in larger.description()


def from_transformers(monkeypatch):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=4, **sizes)).save_pretrained("model")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained("model")
    return diffprobe.load("model")


def from_timm(monkeypatch):
    network = timm.models.VisionTransformer(16, 4, embed_dim=12, depth=1, num_heads=2)
    network.pretrained_cfg = {"input_size": (3, 16, 16)}
    monkeypatch.setattr(timm, "create_model", lambda *given, **options: network)
    return diffprobe.load("timm/small")


@pytest.mark.parametrize("make", [from_transformers, from_timm])
def test_a_pretrained_encoder_enlarges_small_images_and_runs_at_larger_sizes(make, monkeypatch):
    encoder = make(monkeypatch)
    for size, grid in (((8, 12), (4, 4)), ((17, 31), (4, 8))):
        (maps,) = encoder.at_resolution(size).features(torch.rand(1, 3, *size), readout="none").values()
        assert maps.shape[2:] == grid
    assert encoder.features(torch.rand(1, 3, 17, 31), readout="none")[encoder.bottleneck].shape[2:] == (4, 4)
