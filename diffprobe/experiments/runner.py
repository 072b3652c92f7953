"""Carries out plans. A finished run or sweep is never repeated, whichever figure asked for it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
import yaml

from diffprobe.api import sweep
from diffprobe.configs import merged
from diffprobe.denoisers import Denoiser, OptimalPosterior
from diffprobe.errors import RunError
from diffprobe.evaluation.results import Results
from diffprobe.evaluation.summary import latest
from diffprobe.experiments.jobs import Fit, Measure
from diffprobe.files import digest, write_json, write_text
from diffprobe.loading import load
from diffprobe.theory import Mixture


def fits_of(measures: Sequence[Measure]) -> list[Fit]:
    return list(dict.fromkeys(fit for measure in measures for fit in measure.fits))


@dataclass(frozen=True)
class Runner:
    """Works under `out`. `extra` holds further arguments of every `diffprobe fit`."""

    out: Path
    extra: Sequence[str] = ()

    def folder(self, job: Fit | Measure) -> Path:
        swept = isinstance(job, Measure) and job.options is not None
        return self.out / ("sweeps" if swept else "runs") / job.name

    def _key(self, job: Fit | Measure) -> str:
        if isinstance(job, Fit):
            return digest(job.config)
        return digest(job.model, job.options, [self._record(fit) for fit in job.fits])

    def _record(self, job: Fit | Measure) -> dict[str, float | str]:
        path = self.folder(job) / "finished.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def finished(self, job: Fit | Measure) -> bool:
        if isinstance(job, Measure) and job.options is None:
            return all(map(self.finished, job.fits))
        return self._record(job).get("job") == self._key(job)

    def seconds(self, jobs: Sequence[Fit | Measure]) -> float:
        """The time that the finished jobs took, each counted once."""
        return sum({self.folder(job): float(self._record(job).get("seconds", 0)) for job in jobs}.values())

    def _finish(self, job: Fit | Measure, start: float) -> None:
        write_json(self.folder(job) / "finished.json", {"job": self._key(job), "seconds": time.monotonic() - start})

    def train(self, fits: Sequence[Fit], jobs: int | None = None) -> None:
        """Each run is a process. On a CPU, single-threaded runs side by side get the most out of the cores."""
        pending, cores = [fit for fit in fits if not self.finished(fit)], torch.get_num_threads()
        jobs = max(1, min(len(pending), jobs or (1 if torch.cuda.is_available() or self.extra else min(cores, 8))))
        pool = ThreadPoolExecutor(jobs)
        try:
            for _ in pool.map(lambda fit: self._train(fit, max(1, cores // jobs) if jobs > 1 else None), pending):
                pass
        finally:
            pool.shutdown(cancel_futures=True)

    def _train(self, fit: Fit, threads: int | None) -> None:
        start, folder, config = time.monotonic(), self.folder(fit), self.out / "configs" / f"{fit.name}.yaml"
        write_text(config, yaml.safe_dump(merged(fit.config, {"trainer.default_root_dir": str(folder)})))
        print(f"training {fit.name}", flush=True)
        command = [sys.executable, "-m", "diffprobe", "fit", "--config", str(config), *self.extra]
        environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        if status := subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode:
            raise RunError(f"the run {folder} ended with status {status}; the same command resumes it")
        self._finish(fit, start)

    def denoiser(self, measure: Measure) -> Denoiser:
        if measure.model is None:
            mixture = (measure.options or {})["data_args"]
            return OptimalPosterior(Mixture(*(mixture[key] for key in ("n", "d", "classes", "delta"))))
        return load(self.out / "runs" / measure.model if measure.fits else measure.model)

    def measure(self, measure: Measure) -> pd.DataFrame:
        if measure.options is not None and not self.finished(measure):
            print(f"sweeping {measure.name}", flush=True)
            start = time.monotonic()
            # Only a pretrained model is swept several times, so only its features are worth the disk.
            sweep(self.denoiser(measure), out=self.folder(measure), cache=not measure.fits, **measure.options)
            self._finish(measure, start)
        table = latest(Results(self.folder(measure)).table()).copy()
        own = ~table["model"].str.startswith(("baseline/", "theory/"))
        for column, label in measure.labels.items():
            table.loc[own | (column != "model"), column] = label
        return table
