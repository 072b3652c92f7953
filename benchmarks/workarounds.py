"""What each workaround for speed gains on a whole command."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.jobs import Settings, save_last_images
from benchmarks.measuring import Comparison, Measured, run_python

_SWEEP = ["sweep", "google/ddpm-cifar10-32", "--data=few.npz", "--timesteps=[10,100,400]", "--out=out"]
_FIT = [
    *("fit", "--config=cifar10/small", "--probe=null", "--generalization=null", "--trainer.default_root_dir=out"),
    *("--model.network.dropout=0.13", "--max_samples=25600"),
]
_FIT_MLP = ["fit", "--config=molrg/diffusion", "--probe=null", "--csnr=null", "--trainer.default_root_dir=out"]
_PIXELS = ["sweep", "tiny", "--data=many.npz", "--sigmas=0.1", "--metrics=knn_accuracy", "--baselines=pixels"]
_WITHOUT_AVX512 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}


@dataclass(frozen=True)
class Trial:
    """The command on which a workaround is meant to gain, and words for it. A short one is timed repeatedly."""

    workaround: str
    job: str
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    repeats: int = 1


TRIALS = [
    Trial("group_norm", "fit cifar10/small", _FIT),
    Trial("dropout", "fit cifar10/small with dropout", _FIT),
    Trial("step_overhead", "fit molrg/diffusion without callbacks", _FIT_MLP, repeats=3),
    Trial("winograd", "sweep in float32 on AVX2", [*_SWEEP, "--cache=false", "--precision=32"], _WITHOUT_AVX512),
    Trial("products", "k-NN on 30,000 images' pixels", [*_PIXELS, "--cache=false", "--out=out"]),
    Trial("keep_freed_memory", "sweep", [*_SWEEP, "--cache=false"]),
    Trial("collect_garbage_rarely", "sweep from the cache", _SWEEP, repeats=5),
    Trial("exit_without_teardown", "sweep from the cache", _SWEEP, repeats=5),
]


def workarounds(settings: Settings) -> Iterator[Comparison]:
    save_last_images("few.npz", 1000, 500)
    save_last_images("many.npz", 20000, 10000)
    tiny = ["--data.resolution=32", "--model.network.width=8", "--max_samples=64", "--trainer.default_root_dir=tiny"]
    run_python("-m", "diffprobe", *_FIT, *tiny)
    run_python("-m", "diffprobe", *_SWEEP)  # fills the cache
    for trial in TRIALS:
        with_it = []
        without_it = []
        for _ in range(trial.repeats):
            with_it.append(_time(trial, "-m", "diffprobe"))
            without_it.append(_time(trial, "-m", "benchmarks.without", trial.workaround))
        yield Comparison(trial.job, f"without {trial.workaround}", _median(with_it), _median(without_it), agree=True)


def _median(runs: list[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _time(trial: Trial, *program: str) -> Measured:
    shutil.rmtree("out")
    measured, _ = run_python(*program, *trial.arguments, environment=trial.environment)
    return measured
