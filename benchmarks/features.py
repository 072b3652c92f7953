"""Each feature through the command and through Python, small and ten times as large: python -m benchmarks.features.

The network is tiny, so that the times show diffprobe's own work. Every call starts with an empty cache.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import diffprobe
from benchmarks.jobs import save_last_images
from benchmarks.measuring import run_python
from diffprobe.datasets.named import data_root

SIZES = (600, 6000)
SIGMAS = [0.06, 0.3]
MODEL = "run"


@dataclass(frozen=True)
class Feature:
    """The `command` lacks its `--out`, and `call` is given a folder of its own. Some features have no call."""

    name: str
    command: list[str]
    call: Callable[[str], object] | None


def _like_a_sweep(name: str, verb: str, data: str, **options: Any) -> Feature:
    options = {"sigmas": SIGMAS} | options
    flags = [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in options.items()]
    function = getattr(diffprobe, verb)

    def call(out: str) -> None:
        if verb == "show":
            function(MODEL, data, **options).savefig(f"{out}.png")
        else:
            function(MODEL, data, out, **options)

    return Feature(name, [verb, MODEL, f"--data={data}", *flags], call)


def features(size: int) -> list[Feature]:
    """The inputs are named by their size, as `_write_inputs` does."""
    arrays, photos, found, study = (f"{size}/{name}" for name in ("arrays.npz", "photos", "found", "study"))
    samples = {"samples": size // 10, "encoder": "pixels"}
    return [
        _like_a_sweep("sweep, all layers", "sweep", arrays, layers="all"),
        _like_a_sweep("sweep of a folder of JPEG files", "sweep", photos),
        _like_a_sweep("k-NN, SWD, CKA and CSNR", "sweep", arrays, metrics=["knn_accuracy", "swd", "cka", "csnr"]),
        _like_a_sweep("ICR", "sweep", arrays, metrics="icr", icr_size=size // 2),
        _like_a_sweep("CKNNA", "sweep", arrays, metrics="cknna", encoder="pixels"),
        _like_a_sweep("segmentation", "sweep", f"{size}/scenes.npz", metrics="segmentation_miou"),
        _like_a_sweep("both distances", "sweep", arrays, metrics=["frechet_distance", "kernel_distance"], **samples),
        _like_a_sweep("search", "search", arrays),
        _like_a_sweep("show", "show", arrays, images=size // 300),
        Feature("apply", ["apply", found, f"--data={photos}"], lambda _: diffprobe.load_probe(found).predict(photos)),
        Feature("compare", ["compare", study], lambda _: diffprobe.compare(study)),
        Feature("report", ["report", study], None),
    ]


def _write_inputs(size: int) -> None:
    folder = Path(str(size))
    folder.mkdir()
    save_last_images(str(folder / "arrays.npz"), 2 * size // 3, size // 3)
    arrays = dict(np.load(folder / "arrays.npz"))
    scenes = {}
    for role in ("train", "test"):
        images = arrays[f"{role}_images"]
        scenes |= {f"{role}_images": images, f"{role}_masks": images.argmax(-1).astype(np.uint8)}
        for number, (image, label) in enumerate(zip(images, arrays[f"{role}_labels"], strict=True)):
            path = folder / "photos" / role / f"class {label}" / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).resize((128, 128)).save(path)
    np.savez(folder / "scenes.npz", **scenes)
    diffprobe.search(MODEL, folder / "photos", folder / "found", sigmas=0.06, layers="bottleneck")
    for run in range(size // 300):  # two variants, over seeds
        options = {"name": f"variant {run % 2}", "seed": run, "sigmas": SIGMAS, "inputs": "noisy"}
        diffprobe.sweep(MODEL, f"{SIZES[0]}/arrays.npz", folder / "study" / str(run), **options)


def _fresh_folder() -> str:
    folder = tempfile.mkdtemp(dir=".")
    os.environ["DIFFPROBE_CACHE"] = str(Path(folder, "cache").absolute())
    return f"{folder}/out"


def _times(feature: Feature) -> list[str]:
    suffix = {"apply": ".csv", "report": ".html"}.get(feature.command[0], "")
    command, _ = run_python("-m", "diffprobe", *feature.command, f"--out={_fresh_folder()}{suffix}")
    if feature.call is None:
        return [f"{command.seconds:.1f} s", ""]
    out = _fresh_folder()
    start = time.perf_counter()
    feature.call(out)
    return [f"{command.seconds:.1f} s", f"{time.perf_counter() - start:.1f} s"]


def main() -> None:
    os.environ["DIFFPROBE_DATA"] = str(data_root())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        _fresh_folder()
        network = ["--model.network.width=8", "--model.network.multipliers=[1,2]", "--max_samples=64"]
        quiet = ["--probe=null", "--generalization=null", f"--trainer.default_root_dir={MODEL}"]
        data = ["--data.resolution=32", "--data.subset_size=64"]
        run_python("-m", "diffprobe", "fit", "--config=cifar10/small", *network, *data, *quiet)
        for size in SIZES:
            _write_inputs(size)
        print("| Feature | Small: command | Python | Large: command | Python |\n|---|---|---|---|---|")
        for small, large in zip(*map(features, SIZES), strict=True):
            if not sys.argv[1:] or small.name in sys.argv[1:]:
                print(f"| {' | '.join([small.name, *_times(small), *_times(large)])} |", flush=True)


if __name__ == "__main__":
    main()
