"""Runs each job with diffprobe and with its peer in turn, checks that they agree, and prints a table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.peers import DEVICE
from diffprobe.datasets.named import data_root, read_cifar10
from diffprobe.evaluation.inference import has_fast_bf16

MODEL, TIMESTEPS = "google/ddpm-cifar10-32", [10, 100, 400]


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    value: float


@dataclass(frozen=True)
class Line:
    """`agree` is whether the two results are the same within the job's tolerance."""

    job: str
    peer: str
    ours: Measured
    theirs: Measured
    agree: bool


def process(*arguments: str) -> tuple[Measured, str]:
    """A Python process's whole time, its peak memory and its output."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{' '.join(arguments)} failed:\n{errors.read()}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Measured(time.perf_counter() - start, megabytes, 0), output.read()


def case(name: str, **arguments: Any) -> Measured:
    whole, output = process("-m", "benchmarks.cases", name, json.dumps(arguments))
    result = json.loads(output.splitlines()[-1])
    return Measured(result.get("seconds", whole.seconds), whole.megabytes, result["value"])


def sweeps(switches: list[str], images: int, **_: Any) -> Iterator[Line]:
    data, counts = read_cifar10(), {"train": 2 * images // 3, "test": images // 3}
    arrays = {}
    for role, split in (("train", data.train), ("test", data.test)):
        arrays[f"{role}_images"] = split.storage[-counts[role] :].permute(0, 2, 3, 1).numpy()
        arrays[f"{role}_labels"] = split.labels[-counts[role] :].numpy()
    np.savez("images.npz", **arrays)

    def command(*extra: str) -> Measured:
        whole, _ = process(
            "-m", "diffprobe", "sweep", MODEL, "--data=images.npz", f"--timesteps={TIMESTEPS}", "--out=sweep", *extra
        )
        value = pd.read_csv("sweep/results.csv").query("metric == 'probe_accuracy'")["value"].mean()
        return Measured(whole.seconds, whole.megabytes, value)

    process("-m", "diffprobe", "layers", MODEL)  # downloads the model
    first = command()
    for label, extra in (("again", []), ("with another metric", ["--metrics=[knn_accuracy]"])):
        again = command(*extra)
        unused = json.loads(Path("sweep/manifest.json").read_text())["forward_passes"] == 0
        yield Line(f"the same sweep {label}", "its first run", again, first, unused)
    for switch in switches:
        peer = case("sweep", model=MODEL, data="images.npz", timesteps=TIMESTEPS, switch=switch)
        yield Line(
            f"sweep, {images:,} images x 3 levels",
            f"diffusers + scikit-learn {switch}",
            first,
            peer,
            abs(first.value - peer.value) <= 0.01,
        )


def probes(levels: int, **_: Any) -> Iterator[Line]:
    for size, width, classes in ((50000, 512, 10), (50000, 256, 100)):
        ours, peer = (
            case("probes", ours=side, size=size, width=width, classes=classes, levels=levels) for side in (True, False)
        )
        job = f"probes, {levels} x {size:,} x {width}, {classes} classes"
        yield Line(job, "LogisticRegressionCV", ours, peer, ours.value <= peer.value + 1e-5)


def training(switches: list[str], **_: Any) -> Iterator[Line]:
    for width, side, steps in ((32, 16, 20), (64, 32, 3)) if DEVICE.type == "cpu" else ((128, 32, 100),):
        ours = case("unet", ours=True, width=width, side=side, steps=steps)
        for switch in switches if width != 64 else [name for name in switches if "compile" not in name]:
            peer = case("unet", ours=False, width=width, side=side, steps=steps, switch=switch)
            job = f"UNet training, width {width}, {side} x {side}, {steps} steps"
            yield Line(job, f"diffusers {switch}", ours, peer, abs(ours.value / peer.value - 1) < 0.05)


def molrg(**_: Any) -> Iterator[Line]:
    for kind, job, steps in (("dae", "15 MoLRG DAEs", 500), ("diffusion", "MoLRG diffusion", 4000)):
        ours, peer = (case("molrg", ours=side, kind=kind, steps=steps) for side in (True, False))
        yield Line(f"{job}, {steps:,} steps", "plain loops", ours, peer, abs(ours.value / peer.value - 1) < 0.1)


def distances(**_: Any) -> Iterator[Line]:
    jobs: list[tuple[str, str, str, dict[str, int]]] = [
        ("swd", "SWD, 10,000 x 256", "POT", {"size": 10000, "width": 256}),
        ("neighbours", "nearest neighbours, 2,000 in 50,000", "scikit-learn", {"queries": 2000, "size": 50000}),
    ]
    for name, job, library, sizes in jobs:
        ours, peer = (case(name, ours=side, **sizes) for side in (True, False))
        yield Line(job, library, ours, peer, abs(ours.value / peer.value - 1) < 1e-3)


JOBS = {job.__name__: job for job in (sweeps, probes, training, molrg, distances)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--images", type=int, default=1500, help="in the sweep")
    parser.add_argument("--levels", type=int, default=1, help="how many times each probe job is repeated")
    parser.add_argument("--no_compile", action="store_true", help="skip the peers' torch.compile, which takes minutes")
    options = parser.parse_args()
    bf16 = "bf16 " * has_fast_bf16(DEVICE)  # where it is emulated, it only slows the peer down
    switches = list(dict.fromkeys(["", bf16.strip(), *[f"{bf16}compile"] * (not options.no_compile)]))
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    print(f"{name}, {torch.get_num_threads()} threads, {'with' if bf16 else 'no'} bf16, torch {torch.__version__}\n")
    print("| Job | Peer | diffprobe | Peer | Speed-up | Peak MB | Results |\n|---|---|---|---|---|---|---|")
    agreed = True
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DIFFPROBE_DATA=str(data_root()), DIFFPROBE_CACHE=folder, PYTHONPATH=str(Path(__file__).parents[1])
        )
        os.chdir(folder)
        for line in (line for job in options.jobs for line in JOBS[job](**vars(options), switches=switches)):  # type: ignore[operator]
            ours, theirs, agreed = line.ours, line.theirs, agreed and line.agree
            times = f"{ours.seconds:.3g} s | {theirs.seconds:.3g} s | {theirs.seconds / ours.seconds:.2f}x"
            values = f"{ours.value:.6g} / {theirs.value:.6g}" + " DISAGREE" * (not line.agree)
            memory = f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}"
            print(f"| {line.job} | {line.peer.strip()} | {times} | {memory} | {values} |", flush=True)
        print(f"\ndiffprobe --help: {process('-m', 'diffprobe', '--help')[0].seconds:.2f} s")
    sys.exit(0 if agreed else "some results disagree")


if __name__ == "__main__":
    main()
