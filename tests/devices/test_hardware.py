"""Cards that cannot be used, memory that runs out, and SLURM."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, fit, small_denoiser, toy_arrays, write_config
from pretend_cuda import CARD, GIGABYTE

import diffprobe
from diffprobe.callbacks.checkpointing import _may_wait
from diffprobe.errors import InputError, RunError
from diffprobe.runtime import cards
from diffprobe.runtime.devices import default_batch_size, default_device
from diffprobe.runtime.inference import InferenceModel

needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="it runs shell scripts")


def smi(name, capability, driver):
    """What nvidia-smi does for one card. Old drivers do not know its capability."""
    answer = f"echo {capability}" if capability else "echo 'Field \"compute_cap\" is not a valid field'; exit 2"
    return f"case $1 in *=name) echo {name};; *=driver_version) echo {driver};; *=compute_cap) {answer};; esac"


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Puts a shell script on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    cards._of_first_card.cache_clear()
    yield install
    cards._of_first_card.cache_clear()


@needs_a_shell
@pytest.mark.parametrize(
    ("answer", "built_for", "advice"),
    [
        (smi("NVIDIA A100", "8.0", "535.104.05"), "13.2", "A100, whose driver is 535.104.05. Run: pip .*/cu126"),
        (smi("Tesla T4", None, "470.57"), "13.2", "Update the driver to 580"),
        (smi("Tesla V100", "7.0", "580.65"), "13.2", "/cu126"),
        (smi("NVIDIA H100", "9.0", "580.65"), None, "/cu130"),
        (smi("NVIDIA H100", "9.0", "580.65"), "13.2", "check CUDA_VISIBLE_DEVICES"),
        (smi("NVIDIA B200", "10.0", "570.86"), "13.2", "Update the driver to 580"),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "13.2", "must restart"),
    ],
)
def test_a_card_that_torch_cannot_use_stops_a_command(cli, program, monkeypatch, answer, built_for, advice):
    program("nvidia-smi", answer)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    assert default_device().type == "cpu"  # it has been hidden on purpose
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    write_config()
    assert re.search(advice, fit(cli, fails=True))
    with pytest.raises(InputError, match=advice):
        diffprobe.sweep(small_denoiser(), toy_arrays())


@needs_a_shell
def test_the_cpu_can_be_asked_for_beside_such_a_card(cli, program, monkeypatch):
    program("nvidia-smi", smi("NVIDIA A100", "8.0", "535.104.05"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    write_config(changes={"trainer.max_steps": 1})
    assert fit(cli, "--trainer.accelerator=cpu").startswith("Running on the CPU")
    assert "1 process, precision 32" in cli("sweep", "run", "--sigmas=0.1", "--accelerator=cpu", "--precision=32")
    assert len(diffprobe.sweep("run", sigmas=0.1, device="cpu")) == 1


@needs_a_shell
def test_a_job_that_was_given_no_card_runs_on_the_cpu(program, monkeypatch):
    program("nvidia-smi", "echo 'No devices were found'; exit 6")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert default_device().type == "cpu"


def test_a_card_that_is_too_old_for_the_wheel_is_refused(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
    with pytest.raises(InputError, match=r"no kernels for the Pretend card.*cu126"):
        default_device()


def test_mps_is_refused():
    with pytest.raises(InputError, match="mps is not supported, since it lacks the float64"):
        diffprobe.sweep(small_denoiser(), toy_arrays(), device="mps")


@pytest.mark.parametrize(("gigabytes", "cifar", "latent"), [(8.6, 128, 32), (25.4, 512, 128), (85.5, 2048, 512)])
def test_a_batch_follows_the_memory_and_the_latents(card, gigabytes, cifar, latent):
    card.memory = gigabytes * GIGABYTE
    stable_diffusion = SimpleNamespace(shape=(3, 512, 512), encoded_shape=(4, 64, 64))
    assert default_batch_size(small_denoiser(shape=(3, 32, 32)), CARD) == cifar
    assert default_batch_size(stable_diffusion, CARD) == latent


def test_a_sweep_halves_its_batch_when_the_memory_runs_out(card, monkeypatch):
    def run_within(self, x, *rest):
        tried.append(len(x))
        if len(x) > room:
            raise torch.OutOfMemoryError
        return run(self, x, *rest)

    model, arrays = small_denoiser(), toy_arrays()
    options = {"sigmas": [0.1, 1], "inputs": "noisy", "metrics": "swd", "precision": 32, "check_convention": False}
    expected = diffprobe.sweep(model, arrays, cache=False, **options)
    run, tried, room = InferenceModel.run, [], 5
    monkeypatch.setattr(InferenceModel, "run", run_within)
    np.testing.assert_allclose(diffprobe.sweep(model, arrays, cache=False, **options)["value"], expected["value"], 1e-4)
    assert [size for size in tried if size > room] == [23, 12, 6]
    room = 0
    with pytest.raises(RunError, match="even one sample"):
        diffprobe.sweep(model, arrays, cache=False, **options)


def test_a_pass_waits_for_the_card_once_in_sixteen_batches(card, monkeypatch):
    def note(self, *given):
        waits.append(len(card.waits))
        return run(self, *given)

    run, waits = InferenceModel.run, []
    monkeypatch.setattr(InferenceModel, "run", note)
    options = {"sigmas": 0.1, "batch_size": 1, "check_convention": False, "cache": False}
    diffprobe.sweep(small_denoiser(), toy_arrays(train=48), **options)
    assert np.flatnonzero(np.diff(waits[:48])).tolist() == [15, 31]


def test_gpus_agree_on_saving_only_every_tenth_step():
    def steps(device):
        trainers = [
            SimpleNamespace(world_size=2, strategy=SimpleNamespace(root_device=device), global_step=step)
            for step in range(1, 21)
        ]
        return [trainer.global_step for trainer in trainers if _may_wait(trainer)]

    assert steps(CARD) == [10, 20] and len(steps(torch.device("cpu"))) == 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "reading"),
    [
        ("torch.set_float32_matmul_precision('high')", "matmul.allow_tf32 and torch.backends.cudnn.allow_tf32"),
        ("conv.fp32_precision = matmul.fp32_precision = 'tf32'", "matmul.fp32_precision == 'tf32'"),
    ],
)
def test_either_kind_of_switch_for_tf32_is_set_aside_and_restored(setting, reading):
    """In a process of its own, since torch cannot go back from the newer switches to the older."""
    code = f"""
import torch
from diffprobe.workarounds.torch_internals import without_tf32
conv, matmul = torch.backends.cudnn.conv, torch.backends.cuda.matmul
{setting}
with without_tf32(torch.device("cuda")):
    print(conv.fp32_precision, matmul.fp32_precision)
print({reading})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["ieee", "ieee", "True"]


def test_devices_that_srun_has_not_started_are_refused(cli, monkeypatch):
    write_config()
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert "start the command with srun" in fit(cli, "--trainer.num_nodes=2", fails=True)
    task = {"PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in (task | {"STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1, "NTASKS_PER_NODE": 2}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert "srun started 2 tasks on each of 1 nodes" in fit(cli, "--trainer.devices=4", fails=True)
    assert ", 1 process, " in fit(cli, "--trainer.max_steps=1")  # each task may be a run of its own


@needs_a_shell
@pytest.mark.parametrize(("status", "requeued"), [(143, "requeue 77\n"), (0, ""), (1, "")])
def test_the_manuals_job_script_requeues_at_the_time_limit_alone(program, status, requeued):
    (script,) = re.findall(r"```sh\n(#!/bin/bash.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)
    program("srun", f"exit {status}")
    program("scontrol", 'echo "$@"')
    Path("job.sh").write_text(script)
    job = subprocess.run(["bash", "job.sh"], env=os.environ | {"SLURM_JOB_ID": "77"}, capture_output=True, text=True)
    assert (job.stdout, job.returncode) == (requeued, status) and "--signal=TERM@" in script
