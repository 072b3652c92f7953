"""Small random pipelines, against diffusers' own forward pass and schedulers."""

import json
from pathlib import Path

import diffusers
import numpy as np
import pytest
import torch
import transformers
from helpers import (
    randomised,
    toy_arrays,
)

import diffprobe
from diffprobe import InputError


def unet(width=8):
    blocks = {"down_block_types": ["DownBlock2D", "AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D", "UpBlock2D"]}
    return diffusers.UNet2DModel(
        8, block_out_channels=[width, width], layers_per_block=1, norm_num_groups=4, **blocks
    ).eval()


def vae(**changes):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    return diffusers.AutoencoderKL(block_out_channels=[8, 8], norm_num_groups=4, **blocks, **changes).eval()


def clip(projection=False):
    Path("vocab.json").write_text(json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}))
    Path("merges.txt").write_text("#version: 0.2\n")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "projection_dim": 8, "num_attention_heads": 2}
    config = transformers.CLIPTextConfig(vocab_size=3, num_hidden_layers=2, bos_token_id=0, eos_token_id=1, **sizes)
    kind = transformers.CLIPTextModelWithProjection if projection else transformers.CLIPTextModel
    return kind(config).eval(), transformers.CLIPTokenizer.from_pretrained(".", model_max_length=77)


def clean_estimate(scheduler, predict, x, timestep):
    """The scheduler's x0 for x = x0 + sigma * noise, and that sigma."""
    signal = scheduler.alphas_cumprod[timestep].sqrt()
    step = scheduler.step(predict(signal * x, torch.tensor([timestep] * len(x))), timestep, signal * x)
    return step.pred_original_sample, float((signal**-2 - 1).sqrt())


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
@pytest.mark.parametrize("betas", ["linear", "scaled_linear", "squaredcos_cap_v2"])
@torch.no_grad()
def test_posterior_is_the_schedulers(prediction, betas):
    network, x = unet(), torch.randn(2, 3, 8, 8)
    scheduler = diffusers.DDPMScheduler(beta_schedule=betas, prediction_type=prediction, clip_sample=False)
    diffusers.DDPMPipeline(network, scheduler).save_pretrained("model")
    denoiser = diffprobe.load("model")
    for timestep in (30, 700):
        expected, sigma = clean_estimate(scheduler, lambda *inputs: network(*inputs).sample, x, timestep)
        assert denoiser.levels.sigma(timestep) == pytest.approx(sigma, rel=1e-3)
        torch.testing.assert_close(denoiser(x, denoiser.levels.sigma(timestep)), expected, atol=2e-4, rtol=1e-3)


@torch.no_grad()
def test_exported_features_are_those_of_a_hook():
    network, scheduler, arrays, seen = unet(96), diffusers.DDPMScheduler(), toy_arrays(), []
    diffusers.DDPMPipeline(network, scheduler).save_pretrained("model")
    diffprobe.sweep("model", arrays, "out", timesteps=[100], export=True, metrics=[], precision=32)
    network.mid_block.register_forward_hook(lambda module, inputs, output: seen.append(output.mean((2, 3))))
    x = torch.from_numpy(arrays["test_images"]).permute(0, 3, 1, 2) / 127.5 - 1
    network(x * scheduler.alphas_cumprod[100].sqrt(), 100)
    (path,) = Path("out/features").iterdir()
    np.testing.assert_allclose(np.load(path)["test_features"], seen[0], atol=1e-4)
    assert np.load(path)["test_labels"].tolist() == arrays["test_labels"].tolist()


def test_a_mistyped_prediction_type_is_refused():
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler(prediction_type="epsilom")).save_pretrained("model")
    with pytest.raises(InputError, match="epsilom"):
        diffprobe.load("model")


def check_latent(pipeline, predict):
    pipeline.save_pretrained("model")
    denoiser, images = diffprobe.load("model"), torch.rand(2, 3, 8, 8)
    latents = pipeline.vae.encode(images).latent_dist.mode() * pipeline.vae.config.scaling_factor
    torch.testing.assert_close(denoiser.encode(images), latents)
    expected, _ = clean_estimate(pipeline.scheduler, predict, latents, 200)
    torch.testing.assert_close(denoiser(latents, denoiser.levels.sigma(200)), expected, atol=1e-4, rtol=1e-3)
    metrics = ["probe_accuracy", "csnr", "icr"]
    table = diffprobe.sweep(denoiser, toy_arrays(), timesteps=[200], inputs=["noisy"], metrics=metrics)
    assert table["metric"].tolist() == metrics and (table["value"] > 0).all()


@torch.no_grad()
def test_dit_uses_its_null_class():
    sizes = {"sample_size": 4, "num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 4, "out_channels": 8}
    network = randomised(diffusers.DiTTransformer2DModel(**sizes))
    pipeline = diffusers.DiTPipeline(network, vae(), diffusers.DDPMScheduler(clip_sample=False))
    check_latent(pipeline, lambda x, t: network(x, t, torch.tensor([1000, 1000])).sample[:, :4])
    denoiser, latents, classes = diffprobe.load("model"), torch.randn(2, 4, 4, 4), torch.tensor([3, 7])
    expected, sigma = clean_estimate(
        pipeline.scheduler, lambda x, t: network(x, t, classes).sample[:, :4], latents, 200
    )
    torch.testing.assert_close(denoiser(latents, sigma, classes), expected, atol=1e-3, rtol=1e-3)
    seen, images = [], torch.rand(2, 3, 8, 8)
    denoiser.network.transformer_blocks[1].register_forward_hook(lambda *call: seen.append(call[2]))
    (maps,) = denoiser.features(images, sigma, readout="none").values()
    assert maps.shape == (2, 8, 2, 2) and torch.equal(maps[:, :, 1, 0], seen[0][:, 2])


@torch.no_grad()
def test_stable_diffusion_uses_the_empty_prompt():
    blocks = {
        "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    }
    sizes = {"block_out_channels": [8, 8], "cross_attention_dim": 8, "attention_head_dim": 2, "norm_num_groups": 4}
    network = diffusers.UNet2DConditionModel(4, layers_per_block=1, **blocks, **sizes).eval()
    scheduler = diffusers.DDPMScheduler(beta_schedule="scaled_linear", clip_sample=False, steps_offset=1)
    pipeline = diffusers.StableDiffusionPipeline(vae(), *clip(), network, scheduler, None, None, None, False)
    empty = pipeline.encode_prompt(["a", "a"], "cpu", 1, True)[1]
    check_latent(pipeline, lambda x, t: network(x, t, empty).sample)
    latents, prompt = torch.randn(1, 4, 4, 4), pipeline.encode_prompt("a", "cpu", 1, False)[0]
    expected, sigma = clean_estimate(scheduler, lambda x, t: network(x, t, prompt).sample, latents, 200)
    torch.testing.assert_close(diffprobe.load("model")(latents, sigma, prompt), expected, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_flow_matching_maps_to_sigma():
    sizes = {"joint_attention_dim": 16, "caption_projection_dim": 8, "pooled_projection_dim": 16, "out_channels": 4}
    network = randomised(diffusers.SD3Transformer2DModel(4, 2, 4, 2, 4, 2, **sizes))
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    parts = network, scheduler, vae(shift_factor=0.1), *clip(True), *clip(True), None, None
    pipeline = diffusers.StableDiffusion3Pipeline(*parts)
    pipeline.save_pretrained("model")
    denoiser, latents = diffprobe.load("model"), torch.randn(1, 4, 4, 4)
    _, tokens, _, pooled = pipeline.encode_prompt("a", "a", "a", "cpu")
    scheduler.set_timesteps(sigmas=[0.25])  # one Euler step from there lands on the clean estimate
    velocity = network(0.75 * latents, tokens, pooled, scheduler.timesteps).sample
    expected = scheduler.step(velocity, scheduler.timesteps[0], 0.75 * latents).prev_sample
    torch.testing.assert_close(denoiser(latents, 1 / 3), expected, atol=1e-4, rtol=1e-3)
    assert len(diffprobe.sweep(denoiser, toy_arrays(), sigmas=[0.5], layers="all")) == 2
