"""Carries out runs and sweeps. A finished one is not repeated, whichever figure asked for it."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml

from diffprobe.api import sweep
from diffprobe.configs import merged, read_config
from diffprobe.denoisers import OptimalPosterior
from diffprobe.encoders import Encoder
from diffprobe.errors import RunError
from diffprobe.files import digest, write_json, write_text
from diffprobe.loading import load
from diffprobe.loading.options import LoadOptions
from diffprobe.loading.runs import load_dae_runs
from diffprobe.metrics.catalog import METRICS
from diffprobe.paper.children import Children
from diffprobe.paper.jobs import CONTROL_OF, Run, Source
from diffprobe.paper.schedule import rounds
from diffprobe.results.store import Results
from diffprobe.results.summary import can_compare
from diffprobe.results.table import is_reference, latest
from diffprobe.theory import Mixture

_MOST_RUNS_AT_ONCE = 8


@dataclass(frozen=True)
class Runner:
    """Works under `out`. `fit_arguments` go to every `diffprobe fit`."""

    out: Path
    fit_arguments: Sequence[str] = ()

    def folder(self, job: Run | Source) -> Path:
        """Where a run or a sweep is. A source without a sweep is in its run's folder."""
        if isinstance(job, Run):
            return self.out / "runs" / self._run_name(job)
        if job.options is None:
            return self.folder(job.runs[0])
        return self.out / "sweeps" / job.name

    def _run_name(self, run: Run) -> str:
        """Release 0.1 named a run by its label alone. Such a run is used if it has this very config."""
        config = self.out / "configs" / f"{run.label}.yaml"
        if config.exists():
            unplaced = {"trainer.default_root_dir": None}
            if merged(read_config(str(config)), unplaced) == merged(run.config, unplaced):
                return run.label
        return run.name

    def is_finished(self, job: Run | Source) -> bool:
        if isinstance(job, Source) and job.options is None:
            return self.is_finished(job.runs[0])
        return self._record(job).get("job") == self._key(job)

    def _record(self, job: Run | Source) -> dict[str, Any]:
        path = self.folder(job) / "finished.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _key(self, job: Run | Source) -> str:
        """A sweep's key changes when one of its runs is trained anew."""
        if isinstance(job, Run):
            return digest(job.config)
        return digest([self._record(run) for run in job.runs])

    def _mark_finished(self, job: Run | Source) -> None:
        """The date tells a run from the same run trained anew."""
        write_json(self.folder(job) / "finished.json", {"job": self._key(job), "date": datetime.now(UTC)})

    def runs_at_once(self, asked: int | None) -> int:
        """On a CPU, single-threaded runs side by side get the most out of the cores."""
        may_use_all_devices = torch.cuda.is_available() or self.fit_arguments
        return asked or (1 if may_use_all_devices else min(torch.get_num_threads(), _MOST_RUNS_AT_ONCE))

    def train(self, runs: Sequence[Run], at_once: int | None = None) -> None:
        """Each run is a process. An `at_once` that is given holds for all runs, whatever they cost."""
        pending = [run for run in runs if not self.is_finished(run)]
        most_at_once = self.runs_at_once(at_once)
        groups = rounds(pending) if at_once is None and most_at_once > 1 else [pending]
        for group in groups:
            self._train_side_by_side(group, most_at_once)

    def _train_side_by_side(self, runs: Sequence[Run], most_at_once: int) -> None:
        cores = torch.get_num_threads()
        at_once = max(1, min(most_at_once, len(runs)))
        environment = dict(os.environ)
        if at_once > 1:
            environment["OMP_NUM_THREADS"] = str(max(1, cores // at_once))
        with ThreadPoolExecutor(at_once) as pool, Children(environment) as children:
            for future in [pool.submit(self._train, run, children) for run in runs]:
                future.result()

    def _train(self, run: Run, children: Children) -> None:
        if children.are_stopped:
            return
        folder = self.folder(run)
        config = self.out / "configs" / f"{self._run_name(run)}.yaml"
        write_text(config, yaml.safe_dump(merged(run.config, {"trainer.default_root_dir": str(folder)})))
        print(f"training {run.name}", flush=True)
        command = [sys.executable, "-m", "diffprobe", "fit", "--config", str(config), *self.fit_arguments]
        status = children.run(command)
        if status:
            raise RunError(f"the run {folder} ended with status {status}; the same command resumes it")
        self._mark_finished(run)

    def open_model(self, source: Source) -> Encoder:
        if isinstance(source.model, Mixture):
            return OptimalPosterior(source.model)
        if isinstance(source.model, str):
            return load(source.model)
        folders = [self.folder(run) for run in source.runs]
        return load(folders[0]) if len(folders) == 1 else load_dae_runs(folders, LoadOptions())

    def rows(self, source: Source) -> pd.DataFrame:
        """A source's rows under the figure's names. Its runs must have finished; its sweep is done if need be."""
        if source.options is not None and (source.involves_user_code or not self._has_current_rows(source)):
            self._sweep(source, source.options)
        table = Results.read(self.folder(source)).table()
        if not source.follows_training:
            table = latest(table).copy()
        if source.model_name is not None:
            table.loc[~is_reference(table), "model"] = source.model_name
        if source.dataset_name is not None:
            table["dataset"] = source.dataset_name
        if source.is_control:
            table[CONTROL_OF] = table.loc[~is_reference(table), "model"].iloc[0]
        return table

    def _has_current_rows(self, source: Source) -> bool:
        """A finished sweep is run again for rows that have lost their replicates, or whose metric has been revised."""
        if not self.is_finished(source):
            return False
        table = Results.read(self.folder(source)).table()
        revisions = table["metric"].map({name: kind.revision for name, kind in METRICS.items()})
        return len(table) > 0 and can_compare(table) and (table["revision"] == revisions).all()

    def _sweep(self, source: Source, options: dict[str, Any]) -> None:
        print(f"sweeping {source.name}", flush=True)
        was_finished = self.is_finished(source)
        if self._record(source) and not was_finished:  # its rows are of a run that has been deleted
            shutil.rmtree(self.folder(source))
        # Features are worth the disk only if they are read again.
        cache = source.involves_user_code or not source.runs
        model = self.folder(source.runs[0]) if source.follows_training else self.open_model(source)
        sweep(model, out=self.folder(source), cache=cache, **options)
        if not was_finished:
            self._mark_finished(source)
