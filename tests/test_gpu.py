"""The CUDA paths. `make gpu-check` runs them."""

import numpy as np
import pytest
import torch
from helpers import finish, fit, results, small_denoiser, small_encoder, start, toy_arrays, toy_scenes, write_config

import diffprobe
from diffprobe.lightning_modules import DenoisingModule, batch_splitting
from diffprobe.runtime.inference import InferenceModel
from diffprobe.workarounds.group_norm import GroupNorm

pytestmark = pytest.mark.gpu


METRICS = ["probe_accuracy", "knn_accuracy", "posterior_accuracy", "csnr", "swd", "cka", "icr", "generalization_score"]


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_a_sweep_agrees_with_the_cpu(precision):
    denoiser, arrays = small_denoiser(), toy_arrays(600, 300)
    options = {"sigmas": [0.002, 3.257], "inputs": ["clean", "noisy"], "metrics": METRICS, "samples": 16}
    expected = diffprobe.sweep(denoiser, arrays, device="cpu", precision=32, **options)
    found = diffprobe.sweep(denoiser, arrays, device="cuda", precision=precision, **options)
    np.testing.assert_allclose(found["value"], expected["value"], rtol=0.05, atol=0.04)
    assert next(denoiser.parameters()).is_cpu


def test_segmentation_alignment_and_sample_quality_agree_with_the_cpu():
    metrics = ["segmentation_miou", "cknna", "frechet_distance", "kernel_distance"]
    options = {"sigmas": 0.1, "metrics": metrics, "samples": 64, "encoder": small_encoder(), "precision": 32}
    denoiser, arrays = small_denoiser(), toy_scenes(100, 100)
    expected, found = (diffprobe.sweep(denoiser, arrays, device=device, **options) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(found["value"], expected["value"], rtol=0.02, atol=0.005)
    assert diffprobe.show(denoiser, arrays, device="cuda", input="noisy").axes


@pytest.mark.parametrize("module", ["Diffusion", "PerNoiseDAE"])
@pytest.mark.parametrize("devices", [1, 2])
def test_training_over_nccl_resumes_and_matches_a_sweep(cli, module, devices):
    if devices > torch.cuda.device_count():
        pytest.skip("needs two CUDA devices")
    levels = {"model.init_args.sigmas": [0.06, 0.6]}
    write_config(changes={"model.class_path": module, "trainer.devices": devices, "trainer.strategy": "ddp"} | levels)
    finish(start("fit", "--config=config.yaml", "--trainer.max_steps=6"))
    finish(start("fit", "--config=config.yaml"))
    finish(start("sweep", "run", "--metrics=[probe_accuracy,csnr]", f"--devices={devices}", "--out=swept"))
    np.testing.assert_allclose(results("run").query("step == 12")["value"], results("swept")["value"], rtol=1e-3)


def test_group_norm_stays_in_bf16_and_agrees_with_torchs():
    stock = torch.nn.GroupNorm(4, 16).cuda()
    torch.nn.init.normal_(stock.weight)
    ours = GroupNorm(4, 16).cuda()
    ours.load_state_dict(stock.state_dict())
    x = (3 + torch.randn(8, 16, 8, 8, device="cuda")).bfloat16().contiguous(memory_format=torch.channels_last)
    with torch.autocast("cuda", torch.bfloat16):
        found, expected = ours(x), stock(x)
    for output in (found, expected):
        output.float().square().mean().backward()
    assert found.dtype == torch.bfloat16
    torch.testing.assert_close(found.float(), expected.float(), atol=0.02, rtol=0.02)
    torch.testing.assert_close(ours.weight.grad, stock.weight.grad, atol=1e-3, rtol=0.02)


def test_a_split_and_compiled_run_follows_the_plain_one(cli, monkeypatch):
    quiet = {"probe": None, "csnr": None, "trainer.max_steps": 8, "trainer.precision": "bf16-mixed"}
    write_config(changes=quiet | {"model.init_args.network.init_args.dropout": 0.0})
    fit(cli, out="plain")
    free = batch_splitting.free_memory
    monkeypatch.setattr(batch_splitting, "free_memory", lambda device: min(free(device), 10**6))
    assert "To fit in the GPU's memory" in fit(cli, "--model.compile_network=true", out="split")
    losses = [
        diffprobe.sweep(run, sigmas=0.3, metrics="csnr", inputs="noisy")["value"].item() for run in ("plain", "split")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def test_the_papers_largest_config_trains_within_24_gigabytes(cli, monkeypatch):
    np.savez("toy.npz", **toy_arrays(600, side=32))
    memory = min(23e9, batch_splitting.free_memory(torch.device("cuda")))
    monkeypatch.setattr(batch_splitting, "free_memory", lambda device: memory - torch.cuda.memory_allocated())
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(memory / torch.cuda.get_device_properties().total_memory)
    data = ["--data=Arrays", "--data.path=toy.npz", "--data.batch_size=512", "--max_samples=1536"]
    try:
        output = cli("fit", "--config=cifar10/edm", *data, "--probe=null", "--generalization=null", "--samples=null")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "passes of" in output and diffprobe.load("runs/cifar10/edm").provenance.step == 3


def test_a_training_step_and_a_batch_of_a_sweep_do_not_wait_for_the_gpu(cli, monkeypatch):
    def forbidding_waits(method):
        def run(self, *arguments):
            torch.cuda.set_sync_debug_mode("error" if method in seen else "default")
            seen.append(method)
            try:
                return method(self, *arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return run

    seen = []
    monkeypatch.setattr(DenoisingModule, "optimizer_step", forbidding_waits(DenoisingModule.optimizer_step))
    monkeypatch.setattr(InferenceModel, "run", forbidding_waits(InferenceModel.run))
    write_config(changes={"model.init_args.optimizer": "muon"})
    fit(cli)
    assert len(set(seen)) == 2
