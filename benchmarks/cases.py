"""One contender on one job, in a process of its own: python -m benchmarks.cases NAME ARGUMENTS."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import camvid, peers, time_to_loss
from benchmarks.dense_cknna import dense_cknna
from benchmarks.measuring import DEVICE, peak_megabytes, timed


def _cifar() -> tuple[Tensor, Tensor, Tensor]:
    from diffprobe.datasets.named import read_cifar10

    data = read_cifar10()
    return data.train.storage, data.train.labels, data.test.storage


def _features(size: int, width: int, level: int) -> Tensor:
    """Pooled random ReLU filters on noised CIFAR-10: as correlated as a network's features, and far cheaper."""
    generator = torch.Generator().manual_seed(level)
    small = torch.cat([torch.nn.functional.avg_pool2d(part / 127.5 - 1, 4) for part in _cifar()[0][:size].split(2000)])
    noisy = small + 0.02 * level * torch.randn(small.shape, generator=generator)
    filters = torch.randn(width, 3, 4, 4, generator=generator) / 7
    return torch.cat([torch.conv2d(part, filters, stride=4).relu_().mean((2, 3)) for part in noisy.split(2000)])


def probes(ours: bool, size: int, width: int, classes: int, levels: int) -> dict[str, float]:
    """The value is the regularised training objective at the penalty that diffprobe's search chose."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from diffprobe.metrics.probes import linear_probe

    images, labels, _ = _cifar()
    brightness = images[:size].flatten(1).sum(1, dtype=torch.int32).argsort().argsort() * (classes // 10) // size
    labels = labels[:size] + 10 * brightness  # for 100 classes, each one is split into ten by brightness
    seconds = 0.0
    for level in range(levels):
        x = _features(size, width, level)
        result: dict[str, float] = {}
        with timed(result):
            if ours:
                probe = linear_probe(x.to(DEVICE), labels.to(DEVICE), classes)
            else:
                peers.searched_probe(x.numpy(), labels.numpy())
        seconds += result["seconds"]
    scaler = StandardScaler().fit(x)
    if ours:
        c = probe.c
        Path(f"c{width}-{classes}").write_text(str(c))
        corners = torch.from_numpy(scaler.inverse_transform(np.eye(width + 1, width))).float()
        answers = probe.logits(corners.to(DEVICE)).cpu()
        logits = probe.logits(x.to(DEVICE)).cpu()
        weight = answers[:-1] - answers[-1]
    else:
        c = float(Path(f"c{width}-{classes}").read_text())
        model = LogisticRegression(alpha=1 / c).fit(scaler.transform(x), labels)
        logits = torch.from_numpy(model.decision_function(scaler.transform(x)))
        weight = torch.from_numpy(model.coef_)
    objective = torch.nn.functional.cross_entropy(logits.double(), labels) + weight.square().sum() / (2 * c * size)
    return {"seconds": seconds, "value": float(objective)}


def exported_probes(ours: bool, folder: str) -> dict[str, float]:
    """A probe for each level that a sweep has exported. The value is their mean test accuracy."""
    from diffprobe.metrics.probes import linear_probe

    seconds = 0.0
    accuracies = []
    for path in sorted(Path(folder).rglob("*.npz")):
        arrays = dict(np.load(path))
        x, labels, test = arrays["train_features"], arrays["train_labels"], arrays["test_features"]
        result: dict[str, float] = {}
        with timed(result):
            if ours:
                x, labels, test = (torch.from_numpy(array).to(DEVICE) for array in (x, labels, test))
                predicted = linear_probe(x, labels, int(labels.max()) + 1)(test).argmax(1).cpu().numpy()
            else:
                predicted = peers.searched_probe(x, labels).predict(test)
        seconds += result["seconds"]
        accuracies.append((predicted == arrays["test_labels"]).mean())
    return {"seconds": seconds, "value": float(np.mean(accuracies))}


def knn(ours: bool, size: int, width: int, queries: int) -> dict[str, float]:
    """The value is the accuracy. The samples are CIFAR-10's under several draws of noise."""
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    from diffprobe.metrics.probes import knn_probe

    def ballots(distances: np.ndarray) -> np.ndarray:
        return 1 + (1 - distances**2 / 2) / 80  # nearness breaks ties, as in diffprobe

    labels = _cifar()[1]
    draws = size // len(labels)
    clean = _features(len(labels), width, 0)
    noise = torch.randn(size + queries, width, generator=torch.Generator().manual_seed(0)).mul_(clean.std(0))
    x = noise[:size].add_(clean.repeat(draws, 1))
    asked = noise[size:].add_(clean[:queries])
    result: dict[str, float] = {}
    with timed(result):
        if ours:
            probe = knn_probe(x.to(DEVICE), labels.repeat(draws).to(DEVICE), 10)
            predicted = probe(asked.to(DEVICE)).argmax(1).cpu().numpy()
        else:  # on unit vectors the Euclidean order is the cosine's, and scikit-learn has its fastest code for it
            classifier = make_pipeline(StandardScaler(), Normalizer(), KNeighborsClassifier(20, weights=ballots))
            predicted = classifier.fit(x.numpy(), labels.repeat(draws).numpy()).predict(asked.numpy())
    return result | {"value": float((predicted == labels[:queries].numpy()).mean())}


def swd(ours: bool, size: int, width: int) -> dict[str, float]:
    import ot

    from diffprobe.metrics.swd import sliced_wasserstein, unit_directions

    a = _features(size, width, 0)
    b = _features(size, width, 1)
    directions = unit_directions(width)
    result: dict[str, float] = {}
    with timed(result):
        if ours:
            result["value"] = sliced_wasserstein(a.to(DEVICE), b.to(DEVICE), directions).value
        else:
            distance = ot.sliced_wasserstein_distance(a.numpy(), b.numpy(), projections=directions.T.numpy())
            result["value"] = float(distance) ** 2
    return result


def neighbours(ours: bool, queries: int, size: int) -> dict[str, float]:
    from sklearn.neighbors import NearestNeighbors

    from diffprobe.metrics.memorization import NEIGHBOURS, nearest

    train, _, test = _cifar()
    asked = test[:queries].flatten(1) / 127.5 - 1
    result: dict[str, float] = {}
    with timed(result):
        if ours:
            chunks = (part.flatten(1) / 127.5 - 1 for part in train[:size].split(2048))
            distances = nearest(asked.to(DEVICE), chunks, NEIGHBOURS)[0].cpu().numpy()
        else:
            distances = NearestNeighbors(n_neighbors=2).fit(train[:size].flatten(1) / 127.5 - 1).kneighbors(asked)[0]
    return result | {"value": float(distances[:, :2].mean())}


def alignment(ours: bool, size: int, width: int, literal: bool = False) -> dict[str, float]:
    """`megabytes` is how far the peak rose over that of the imports and the features."""
    from diffprobe.metrics.cknna import cknna

    shared, a, b = torch.randn(3, size, width, generator=torch.Generator().manual_seed(0))
    variances = 1 / torch.arange(1, width + 1)
    a, b = ((shared + 0.5 * noise).mul_(variances.sqrt()).to(DEVICE) for noise in (a, b))
    before = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    result: dict[str, float] = {}
    with timed(result):
        result["value"] = cknna(a, b).value if ours else dense_cknna(a, b, literal)
    return result | {"megabytes": peak_megabytes(resource.getrusage(resource.RUSAGE_SELF)) - before}


def _fit(arguments: list[str], steps: int, skipped: int) -> tuple[Any, dict[str, float]]:
    """Runs `diffprobe fit`, and times its steps after the first `skipped`."""
    from lightning.pytorch import Callback

    from diffprobe.commands.train import TrainingCLI
    from diffprobe.workarounds.process import keep_freed_memory

    class Clock(Callback):
        def on_train_batch_end(self, trainer: Any, *rest: Any) -> None:
            if trainer.global_step in (skipped, skipped + steps):
                float(rest[1]["loss"])  # waits for the device
                marks.append(time.perf_counter())

    marks: list[float] = []
    keep_freed_memory()
    budget = [f"--trainer.max_steps={skipped + steps}", f"--trainer.default_root_dir=run{time.time_ns()}"]
    cli = TrainingCLI("fit", [*arguments, *budget, "--probe=null", "--csnr=null", "--samples=null"])
    cli.trainer.callbacks.insert(0, Clock())  # type: ignore[attr-defined]
    cli.execute()
    return cli, {"seconds": marks[1] - marks[0]}


def unet(ours: bool, width: int, side: int, steps: int, switch: str = "") -> dict[str, float]:
    """The value is the number of parameters."""
    if not ours:
        images = torch.nn.functional.adaptive_avg_pool2d(_cifar()[0][:5000].float(), side).byte()
        return peers.train_unet(images, width, 64, steps, switch)
    network = {"width": width, "multipliers": [1, 2, 2], "blocks": 1, "attention": []}
    options = [f"--model.network.{key}={value}" for key, value in network.items()]
    cli, result = _fit(
        ["--config=cifar10/ddpm", *options, f"--data.resolution={side}", "--data.batch_size=64"], steps, 3
    )
    return result | {"value": sum(weight.numel() for weight in cli.model.network.parameters())}


def molrg(ours: bool, kind: str, steps: int, switch: str = "") -> dict[str, float]:
    from diffprobe.configs import read_config
    from diffprobe.datasets.named import draw_molrg

    if ours:
        cli, result = _fit([f"--config=molrg/{kind}"], steps - 1, 1)
        return {
            "seconds": result["seconds"] * steps / (steps - 1),
            "value": float(cli.trainer.callback_metrics["train_loss"]),
        }
    timesteps = read_config(f"molrg/{kind}")["model"]["init_args"].get("timesteps", [None])
    return peers.train_mlps(draw_molrg().train.samples(), timesteps, steps, switch)


if __name__ == "__main__":
    case = {"probes": probes, "swd": swd, "neighbours": neighbours, "unet": unet, "molrg": molrg, "sweep": peers.sweep}
    case |= {
        "all_layers": peers.all_layers,
        "exported_probes": exported_probes,
        "knn": knn,
        "loss_of_peer": time_to_loss.peer,
        "time_to_loss": time_to_loss.ours,
        "alignment": alignment,
        "segmentation_peer": camvid.whole_peer,
        "probe_alone": camvid.probe_alone,
    }
    print("\n" + json.dumps(case[sys.argv[1]](**json.loads(sys.argv[2]))))
