"""Each job, done by diffprobe and by its peer in turn."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import camvid
from benchmarks.measuring import DEVICE, Comparison, Measured, run_case, run_python
from diffprobe.datasets.named import data_root, read_cifar10

MODEL = "google/ddpm-cifar10-32"
TIMESTEPS = [10, 100, 400]
PEER_STEPS = 4000
RATES = [4e-3, 2e-3, 1e-3]


@dataclass(frozen=True)
class Settings:
    """Each of the `switches` is a way to run a peer: as it is (empty), with `bf16`, with `compile`, or with both."""

    switches: list[str]
    images: int
    levels: int


def _agree(ours: Measured, theirs: Measured, within: float) -> bool:
    return abs(ours.value / theirs.value - 1) < within


def within_a_point(ours: Measured, theirs: Measured) -> bool:
    return abs(ours.value - theirs.value) <= 0.01


def save_last_images(path: str, train: int, test: int) -> None:
    """Images of CIFAR-10 that no other run of the project is tuned on."""
    data = read_cifar10()
    arrays = {}
    for split, count in ((data.train, train), (data.test, test)):
        arrays[f"{split.role}_images"] = split.storage[-count:].permute(0, 2, 3, 1).numpy()
        arrays[f"{split.role}_labels"] = split.labels[-count:].numpy()
    np.savez(path, **arrays)


def _sweep_command(*extra: str) -> Measured:
    arguments = ["sweep", MODEL, "--data=images.npz", f"--timesteps={TIMESTEPS}", "--out=sweep", *extra]
    whole, _ = run_python("-m", "diffprobe", *arguments)
    return replace(whole, value=pd.read_csv("sweep/results.csv").query("metric == 'probe_accuracy'")["value"].mean())


def sweeps(settings: Settings) -> Iterator[Comparison]:
    save_last_images("images.npz", 2 * settings.images // 3, settings.images // 3)
    run_python("-m", "diffprobe", "layers", MODEL)  # downloads the model
    first = _sweep_command()
    for label, extra in (("again", []), ("with another metric", ["--metrics=[knn_accuracy]"])):
        again = _sweep_command(*extra)
        ran_nothing = json.loads(Path("sweep/manifest.json").read_bytes())["forward_passes"] == 0
        yield Comparison(f"the same sweep {label}", "its first run", again, first, ran_nothing)
    job = f"sweep, {settings.images:,} images x {len(TIMESTEPS)} levels"
    for switch in settings.switches:
        peer = run_case("sweep", model=MODEL, data="images.npz", timesteps=TIMESTEPS, switch=switch)
        yield Comparison(job, f"diffusers + scikit-learn {switch}", first, peer, within_a_point(first, peer))


def probes(settings: Settings) -> Iterator[Comparison]:
    for width, classes in ((512, 10), (256, 100)):
        sizes = {"size": 50000, "width": width, "classes": classes, "levels": settings.levels}
        ours = run_case("probes", ours=True, **sizes)
        peer = run_case("probes", ours=False, **sizes)
        job = f"probes, {settings.levels} x 50,000 x {width}, {classes} classes"
        yield Comparison(job, "LogisticRegressionCV", ours, peer, ours.value <= peer.value + 1e-5)


def large_probes(settings: Settings) -> Iterator[Comparison]:
    sizes = {"size": 5000, "width": 4096, "classes": 10, "levels": 1}
    ours, peer = (run_case("probes", ours=side, **sizes) for side in (True, False))
    yield Comparison("a probe, 5,000 x 4,096", "LogisticRegressionCV", ours, peer, ours.value <= peer.value + 1e-5)
    ours, peer = (run_case("knn", ours=side, size=500000, width=256, queries=2000) for side in (True, False))
    yield Comparison("k-NN, 2,000 in 500,000 x 256", "scikit-learn", ours, peer, within_a_point(ours, peer))


def real_probes(settings: Settings) -> Iterator[Comparison]:
    """The model runs at 16 x 16, so that the features take minutes on two cores."""
    data = [f"--data={data_root() / 'cifar100_part.npz'}", "--resolution=16", "--check_convention=false"]
    levels = f"--timesteps={list(range(10, 101, 10))}"
    run_python("-m", "diffprobe", "sweep", MODEL, *data, levels, "--metrics=[]", "--export=true", "--out=exported")
    ours, peer = (run_case("exported_probes", ours=side, folder="exported/features") for side in (True, False))
    job = "probes, ten levels of the DDPM, 10,000 x 256, 100 classes"
    yield Comparison(job, "LogisticRegressionCV", ours, peer, ours.value >= peer.value - 0.01)


def time_to_loss(settings: Settings) -> Iterator[Comparison]:
    """Each side gets the best of the same rates, and the peer its fastest switch. Two cores need over an hour."""
    trials = {
        name: run_case("unet", ours=False, width=32, side=16, steps=20, switch=name) for name in settings.switches
    }
    switch = min(trials, key=lambda name: trials[name].seconds)
    runs = {rate: run_case("loss_of_peer", steps=PEER_STEPS, rate=rate, switch=switch) for rate in RATES}
    print(f"The peer's runs: {runs}", file=sys.stderr)
    peer_rate = min(runs, key=lambda rate: runs[rate].value)
    peer = runs[peer_rate]
    own_rate, ours = _fastest_to(peer)
    job = f"time to the loss of {PEER_STEPS:,} steps, Muon at {own_rate:g}"
    yield Comparison(
        job, f"diffusers {switch}".strip() + f", Adam at {peer_rate:g}", ours, peer, ours.value <= peer.value
    )


def _fastest_to(peer: Measured) -> tuple[float, Measured]:
    """The fastest rate to the peer's loss, or else the one that came nearest. A rate stops once it cannot win."""
    runs: dict[float, Measured] = {}
    limit = 2 * peer.seconds
    for rate in RATES:
        runs[rate] = run_case("time_to_loss", most_steps=PEER_STEPS, most_seconds=limit, rate=rate, loss=peer.value)
        if runs[rate].value <= peer.value:
            limit = min(limit, runs[rate].seconds)
    print(f"diffprobe's runs: {runs}", file=sys.stderr)
    best = min(runs, key=lambda rate: (max(runs[rate].value, peer.value), runs[rate].seconds))
    return best, runs[best]


def training(settings: Settings) -> Iterator[Comparison]:
    if DEVICE.type == "cuda":
        yield from _unet(settings.switches, width=128, side=32, steps=100)
        return
    yield from _unet(settings.switches, width=32, side=16, steps=20)
    yield from _unet([switch for switch in settings.switches if "compile" not in switch], width=64, side=32, steps=3)


def _unet(switches: list[str], width: int, side: int, steps: int) -> Iterator[Comparison]:
    job = f"UNet training, width {width}, {side} x {side}, {steps} steps"
    ours = run_case("unet", ours=True, width=width, side=side, steps=steps)
    for switch in switches:
        peer = run_case("unet", ours=False, width=width, side=side, steps=steps, switch=switch)
        yield Comparison(job, f"diffusers {switch}", ours, peer, _agree(ours, peer, 0.05))


def molrg(settings: Settings) -> Iterator[Comparison]:
    for kind, job, steps in (("dae", "15 MoLRG DAEs", 500), ("diffusion", "MoLRG diffusion", 4000)):
        ours = run_case("molrg", ours=True, kind=kind, steps=steps)
        peer = run_case("molrg", ours=False, kind=kind, steps=steps)
        yield Comparison(f"{job}, {steps:,} steps", "plain loops", ours, peer, _agree(ours, peer, 0.1))


def distances(settings: Settings) -> Iterator[Comparison]:
    ours = run_case("swd", ours=True, size=10000, width=256)
    peer = run_case("swd", ours=False, size=10000, width=256)
    # POT takes the gap between the means along the 512 directions too, which leaves it an error of up to 6%.
    yield Comparison("SWD, 10,000 x 256", "POT", ours, peer, _agree(ours, peer, 0.12))
    ours = run_case("neighbours", ours=True, queries=2000, size=50000)
    peer = run_case("neighbours", ours=False, queries=2000, size=50000)
    yield Comparison("nearest neighbours, 2,000 in 50,000", "scikit-learn", ours, peer, _agree(ours, peer, 1e-3))


def alignment(settings: Settings) -> Iterator[Comparison]:
    sizes = {"size": 10000, "width": 384}
    ours = run_case("alignment", ours=True, **sizes)
    for name, literal in (("the dense formula", True), ("the same without its N x N x N products", False)):
        peer = run_case("alignment", ours=False, literal=literal, **sizes)
        yield Comparison("CKNNA, 10,000 x 384", name, ours, peer, abs(ours.value - peer.value) < 1e-4)


def _segment(folder: Path, out: str, *extra: str) -> Measured:
    arguments = ["sweep", MODEL, f"--data={folder}", "--metrics=segmentation_miou", f"--timesteps={camvid.TIMESTEP}"]
    whole, _ = run_python("-m", "diffprobe", *arguments, f"--out={out}", *extra)
    return replace(whole, value=pd.read_csv(f"{out}/results.csv")["value"].max())


def segmentation(settings: Settings) -> Iterator[Comparison]:
    folder = data_root() / "camvid"
    if not folder.exists():
        print(f"There is no {folder}, so segmentation is left out.", file=sys.stderr)
        return
    ours = _segment(folder, "segmented", f"--resolution={list(camvid.SIZE)}", f"--layers={camvid.LAYER}")
    peer = run_case("segmentation_peer", model=MODEL, folder=str(folder))
    yield Comparison("segmentation, whole command", "diffusers + scikit-learn", ours, peer, within_a_point(ours, peer))
    ours = run_case("probe_alone", ours=True)
    peer = run_case("probe_alone", ours=False)
    yield Comparison("segmentation, from the maps", "scikit-learn", ours, peer, within_a_point(ours, peer))


def segmentation_memory(settings: Settings) -> Iterator[Comparison]:
    """It takes most of an hour on two cores."""
    options = [f"--resolution={list(camvid.SIZE)}", "--layers=all"]
    camvid.write_repeated(data_root() / "camvid", Path("tenfold"), 10)
    once = _segment(data_root() / "camvid", "segmented-once", *options)
    tenfold = _segment(Path("tenfold"), "segmented-tenfold", *options)
    yield Comparison("all layers on ten times CamVid", "CamVid itself", tenfold, once, within_a_point(tenfold, once))
