"""`search` against the whole map of levels and layers. A job takes up to two hours on two cores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from benchmarks.jobs import MODEL, Settings, save_last_images, within_a_point
from benchmarks.measuring import Comparison, Measured, run_case, run_python
from diffprobe.datasets.named import data_root

TIMESTEPS = [1, 10, 20, 40, 100, 200, 400, 600]
ON_CIFAR10 = f"search, 12,000 images x {len(TIMESTEPS)} levels x all layers"


def search(settings: Settings) -> Iterator[Comparison]:
    yield _against_the_map(ON_CIFAR10, _saved_cifar10())


def search_flowers(settings: Settings) -> Iterator[Comparison]:
    yield _against_the_map("search on Flowers", "flowers102", "--test_size=2000")


def search_cifar100(settings: Settings) -> Iterator[Comparison]:
    yield _against_the_map("search on a part of CIFAR-100", str(data_root() / "cifar100_part.npz"))


def search_against_hooks(settings: Settings) -> Iterator[Comparison]:
    """The peer is timed on one level alone."""
    data = _saved_cifar10()
    ours, winner = _on_all_cells("search", data)
    ours = replace(ours, value=winner.item())
    for switch in settings.switches:
        if "compile" in switch:
            continue
        peer = run_case("all_layers", model=MODEL, data=data, timestep=TIMESTEPS[1], switch=switch)
        peer = replace(peer, seconds=peer.seconds * len(TIMESTEPS))
        name = f"hooks + scikit-learn {switch}".strip() + f", one level's time x {len(TIMESTEPS)}"
        yield Comparison(ON_CIFAR10, name, ours, peer, ours.value > peer.value - 0.01)


def _saved_cifar10() -> str:
    save_last_images("searched.npz", 10000, 2000)
    return "searched.npz"


def _against_the_map(job: str, data: str, *sizes: str) -> Comparison:
    """The values are the map's at the search's choice, and at its own best."""
    ours, winner = _on_all_cells("search", data, *sizes)
    whole, cells = _on_all_cells("sweep", data, *sizes)
    ours = replace(ours, value=cells[winner.index].item())
    whole = replace(whole, value=cells.max())
    return Comparison(job, "our own sweep", ours, whole, within_a_point(ours, whole))


@cache  # two jobs make the same search
def _on_all_cells(command: str, data: str, *sizes: str) -> tuple[Measured, pd.Series]:
    """A command's time from an empty cache, and the accuracies that it reports, by timestep and layer."""
    folder = Path(mkdtemp(dir=".")).absolute()
    arguments = [MODEL, f"--data={data}", f"--timesteps={TIMESTEPS}", "--layers=all", *sizes, f"--out={folder / 'out'}"]
    cache = {"DIFFPROBE_CACHE": str(folder / "cache")}
    measured, _ = run_python("-m", "diffprobe", command, *arguments, environment=cache)
    return measured, pd.read_csv(folder / "out/results.csv").set_index(["timestep", "layer"])["value"]
