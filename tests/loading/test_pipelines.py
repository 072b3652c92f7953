"""Small random pipelines, against diffusers' own forward pass and schedulers."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

import diffusers
import numpy as np
import pytest
import torch
from diffusers_parts import clip, flux_pipeline, sdxl_pipeline, stable_diffusion_pipeline, unet, vae
from helpers import randomised, results, toy_arrays

import diffprobe
from diffprobe import InputError

pytestmark = pytest.mark.all_conventions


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
    pipeline = stable_diffusion_pipeline()
    network, scheduler = pipeline.unet, pipeline.scheduler
    empty = pipeline.encode_prompt(["a", "a"], "cpu", 1, True)[1]
    check_latent(pipeline, lambda x, t: network(x, t, empty).sample)
    latents, prompt = torch.randn(1, 4, 4, 4), pipeline.encode_prompt("a", "cpu", 1, False)[0]
    expected, sigma = clean_estimate(scheduler, lambda x, t: network(x, t, prompt).sample, latents, 200)
    torch.testing.assert_close(diffprobe.load("model")(latents, sigma, prompt), expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(diffprobe.load("model", prompt="a")(latents, sigma), expected, atol=1e-4, rtol=1e-3)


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


def first_call(network, run):
    """What a pipeline gives its network first, and what comes back."""
    calls = []
    with network.register_forward_hook(lambda *call: calls.append(call[1:]), with_kwargs=True):
        run()
    return calls[0]


@pytest.mark.parametrize("prompt", [None, "a"])
@torch.no_grad()
def test_sdxl_gets_what_its_pipeline_gives_it(prompt):
    pipeline, latents = sdxl_pipeline(), torch.randn(1, 4, 4, 4)
    pipeline.save_pretrained("model")
    options = {"timesteps": [200], "latents": latents, "output_type": "latent"}
    (_, timestep), _, (unguided_and_guided,) = first_call(pipeline.unet, lambda: pipeline("a", **options))
    noise = unguided_and_guided[int(prompt is not None)]
    denoiser = diffprobe.load("model", prompt=prompt)
    sigma = denoiser.levels.sigma(int(timestep))
    x = latents * (1 + sigma**2) ** 0.5
    torch.testing.assert_close(denoiser(x, sigma), x - sigma * noise, atol=1e-4, rtol=0)
    assert not torch.allclose(*unguided_and_guided, atol=1e-3)
    table = diffprobe.sweep(denoiser, toy_arrays(), timesteps=200)
    assert table["condition"].fillna("").tolist() == ["prompt 'a'" if prompt else ""]


@pytest.mark.slow
@pytest.mark.parametrize(("guided", "size"), [(False, (8, 8)), (True, (8, 12))])
@torch.no_grad()
def test_flux_lands_where_one_step_of_its_pipeline_does(guided, size):
    pipeline, latents = flux_pipeline(guided), torch.randn(1, 4, size[0] // 2, size[1] // 2)
    pipeline.save_pretrained("model")
    packed = pipeline._pack_latents(0.75 * latents, *latents.shape)
    options = {"height": size[0], "width": size[1], "sigmas": [0.25], "guidance_scale": 1.0, "output_type": "latent"}
    tokens = []
    pipeline.transformer.single_transformer_blocks[0].register_forward_hook(lambda *call: tokens.append(call[2][-1]))
    expected = pipeline._unpack_latents(pipeline("a", latents=packed, **options).images, *size, 2)
    denoiser = diffprobe.load("model", prompt="a").sized_for((3, *size))
    output = denoiser.run(latents, 1 / 3, denoiser.taps(["single_transformer_blocks.0"], ["none"]), posterior=True)
    torch.testing.assert_close(output.posterior, expected, atol=1e-4, rtol=0)
    (maps,) = output.features.values()
    assert maps.shape == (1, 16, size[0] // 4, size[1] // 4)
    torch.testing.assert_close(maps.flatten(2).transpose(1, 2), tokens[0], atol=1e-4, rtol=0)
    assert len(diffprobe.sweep("model", toy_arrays(), sigmas=0.5, layers="all")) == 3


@torch.no_grad()
def test_a_class_conditional_unet_gets_no_class_unless_asked():
    network, x = unet(num_class_embeds=3), torch.randn(2, 3, 8, 8)
    scheduler = diffusers.DDPMScheduler(clip_sample=False)
    diffusers.DDPMPipeline(network, scheduler).save_pretrained("model")
    denoiser, classes = diffprobe.load("model"), torch.tensor([2, 0])
    expected, sigma = clean_estimate(scheduler, lambda x, t: network(x, t, classes).sample, x, 200)
    torch.testing.assert_close(denoiser(x, sigma, classes), expected, atol=1e-4, rtol=1e-3)
    network.class_embedding.weight[:] = network.class_embedding.weight.mean(0)
    expected, _ = clean_estimate(scheduler, lambda x, t: network(x, t, classes).sample, x, 200)
    torch.testing.assert_close(denoiser(x, sigma), expected, atol=1e-4, rtol=1e-3)


def test_a_training_scripts_checkpoints_open_with_their_steps_and_ema(cli):
    diffusers.DDPMPipeline(unet(), diffusers.DDPMScheduler()).save_pretrained("job")
    saved = {(step, part): unet() for step in (500, 1000) for part in ("unet", "unet_ema")}
    for (step, part), network in saved.items():
        network.save_pretrained(f"job/checkpoint-{step}/{part}")
    for path, part in (("", "unet_ema"), ("unet_ema", "unet_ema"), ("unet", "unet")):
        opened = diffprobe.load(Path("job/checkpoint-500", path))
        assert torch.equal(opened.network.conv_in.weight, saved[500, part].conv_in.weight)
    np.savez("toy.npz", **toy_arrays())
    cli("sweep", "job", "--all_checkpoints=true", "--data=toy.npz", "--timesteps=5", "--out=out")
    assert results("out")[["model", "step"]].to_numpy().tolist() == [["job", 500], ["job", 1000]]
    shutil.rmtree("job/scheduler")
    with pytest.raises(InputError, match="give --preconditioning"):
        diffprobe.load("job/checkpoint-500")
    assert diffprobe.load("job/checkpoint-500", "ddpm").provenance.step == 500


@torch.no_grad()
def test_half_precision_variants_and_bin_files_open():
    pipeline, latents = stable_diffusion_pipeline().to(torch.float16), torch.randn(1, 4, 4, 4)
    pipeline.save_pretrained("half", variant="fp16")
    pipeline.to(torch.float32).save_pretrained("plain")
    shutil.copytree("plain", "bin")
    Path("bin/text_encoder/model.safetensors").unlink()
    torch.save(pipeline.text_encoder.state_dict(), "bin/text_encoder/pytorch_model.bin")
    expected = diffprobe.load("plain")(latents, 0.5)
    for folder in ("half", "bin"):
        torch.testing.assert_close(diffprobe.load(folder)(latents, 0.5), expected)


@pytest.mark.parametrize("factor", [None, 0.5])
@torch.no_grad()
def test_a_vq_model_is_scaled_only_if_its_config_says_so(factor):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    vq = diffusers.VQModel(block_out_channels=[8, 8], norm_num_groups=4, scaling_factor=0.5, **blocks).eval()
    diffusers.LDMPipeline(vq, unet(), diffusers.DDIMScheduler()).save_pretrained("model")
    if factor is None:
        edit_json("model/vqvae/config.json", lambda config: config.pop("scaling_factor"))
    images = torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(diffprobe.load("model").encode(images), (factor or 1) * vq.encode(images).latents)


def edit_json(path, change):
    content = json.loads(Path(path).read_bytes())
    change(content)
    Path(path).write_text(json.dumps(content))


@pytest.fixture
def fetched(monkeypatch):
    """Stands in for the hub, whose every repository is the folder `remote`. It lists the files that were asked for."""
    files = []

    def snapshot_download(hub_id, revision, allow_patterns, tqdm_class):
        for path in Path("remote").rglob("*.*"):
            name = path.relative_to("remote").as_posix()
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                Path("snapshot", name).parent.mkdir(parents=True, exist_ok=True)
                files.append(shutil.copy(path, Path("snapshot", name)).name)
        return Path("snapshot").absolute()

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return files


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("model_index.json", {"_class_name": "KandinskyPipeline"}),
        ("model_index.json", {"text_encoder": ["os", "system"]}),
        ("unet/config.json", {"_class_name": "UNet3DConditionModel"}),
        ("unet/config.json", {"in_channels": 9}),
        ("vae/config.json", {"_class_name": "AutoencoderKLWan"}),
        ("scheduler/scheduler_config.json", {"prediction_type": "epsilom"}),
    ],
)
def test_a_pipeline_is_refused_before_its_weights_are_fetched(fetched, file, change):
    stable_diffusion_pipeline().save_pretrained("remote")
    edit_json(Path("remote", file), lambda config: config.update(change))
    with pytest.raises(InputError):
        diffprobe.load("someone/model")
    assert fetched and not [name for name in fetched if name.endswith("safetensors")]


def test_one_copy_of_each_needed_part_is_fetched(fetched):
    pipeline = stable_diffusion_pipeline()
    pipeline.save_pretrained("remote")
    pipeline.save_pretrained("remote", variant="fp16")
    shutil.copytree("remote/text_encoder", "remote/safety_checker")
    assert diffprobe.load("someone/model").provenance.name == "someone/model"
    weights = sorted(name for name in fetched if name.endswith("safetensors"))
    assert weights == ["diffusion_pytorch_model.safetensors"] * 2 + ["model.safetensors"]
