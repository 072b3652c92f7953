"""Small random encoders, against their own libraries' preprocessing and forward pass."""

import numpy as np
import pytest
import timm
import torch
import transformers
from helpers import results, small_denoiser, toy_arrays
from PIL import Image

import diffprobe
from diffprobe import InputError

VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}
SQUARE = {"height": 16, "width": 16}


def smooth_images(side=8):
    """Smooth, so that Pillow's rounding and torch's agree."""
    coarse = torch.nn.functional.interpolate(torch.rand(2, 3, 2, 2), side, mode="bilinear")
    return (40 + 170 * coarse).byte()


def as_pictures(images):
    return [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in images]


def saved(model, processor=None):
    processor = processor or transformers.ViTImageProcessor(size=SQUARE, image_mean=[0.4, 0.5, 0.6], resample=3)
    model.eval().save_pretrained("model")
    processor.save_pretrained("model")
    return processor


@pytest.mark.parametrize(
    ("make", "extra_tokens"),
    [
        (lambda: transformers.ViTForImageClassification(transformers.ViTConfig(intermediate_size=8, **VIT)), 1),
        (lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VIT)), 1),
        (lambda: transformers.Dinov2WithRegistersModel(transformers.Dinov2WithRegistersConfig(**VIT)), 5),
    ],
)
@torch.no_grad()
def test_a_transformers_model_gives_its_last_hidden_state(make, extra_tokens):
    model, images = make(), smooth_images()
    tokens = model.base_model(**saved(model)(as_pictures(images), return_tensors="pt")).last_hidden_state
    encoder = diffprobe.load("model")
    for readout, expected in (("cls", tokens[:, 0]), ("mean", tokens[:, extra_tokens:].mean(1))):
        (features,) = encoder.features(images, readout=readout).values()
        torch.testing.assert_close(features, expected, atol=0.02, rtol=0)


@torch.no_grad()
def test_a_masked_auto_encoder_sees_every_patch_in_its_place():
    decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_intermediate_size": 8}
    saved(transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(intermediate_size=8, **VIT, **decoder)))
    encoder, images = diffprobe.load("model"), smooth_images()
    first, second = (encoder.features(images, readout="none")[encoder.bottleneck] for _ in range(2))
    assert first.shape == (2, 16, 4, 4) and torch.equal(first, second)


@pytest.mark.parametrize(
    ("name", "sizes"), [("test_resnet", {}), ("test_vit", {"global_pool": "token"}), ("test_convnext", {})]
)
@torch.no_grad()
def test_a_timm_model_gives_its_own_features(name, sizes):
    model, images = timm.create_model(name, **sizes).eval(), smooth_images()
    timm.models._hub.save_for_hf(model, "model", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0})
    output = model.forward_features(torch.stack([transform(picture) for picture in as_pictures(images)]))
    expected = output.mean((2, 3)) if output.ndim == 4 else output[:, 1:].mean(1)
    (features,) = diffprobe.load("model").features(images).values()
    torch.testing.assert_close(features, expected, atol=0.02 * float(expected.abs().max()), rtol=0)


def test_an_encoder_gives_the_same_as_the_model_and_as_a_baseline(cli):
    saved(transformers.Dinov2Model(transformers.Dinov2Config(**VIT)))
    np.savez("toy.npz", **toy_arrays())
    cli("sweep", "model", "--data=toy.npz", "--readouts=[mean,cls]", "--out=out")
    alone = results("out").set_index("readout")
    beside = diffprobe.sweep(small_denoiser(), "toy.npz", sigmas=0.5, baselines="model").iloc[-1]
    assert alone["sigma"].isna().all() and len(alone) == 2
    assert (beside["model"], beside["value"]) == ("baseline/model", pytest.approx(alone.loc["mean", "value"]))
    assert "takes no noise levels" in cli("sweep", "model", "--data=toy.npz", "--sigmas=0.1", fails=True)


def test_a_text_model_is_refused():
    transformers.BertConfig().save_pretrained("model")
    with pytest.raises(InputError, match="no image encoder"):
        diffprobe.load("model")
