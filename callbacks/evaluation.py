"""What one `fit`, `validate` or `test` evaluates, and the table that it goes into."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from diffprobe.callbacks.checkpointing import SafeCheckpoint
from diffprobe.callbacks.monitors import ScalarNames, Scalars, scalars
from diffprobe.callbacks.run_sweeps import RunSweeps
from diffprobe.callbacks.showing import show_curves, show_history, show_images, show_picture
from diffprobe.callbacks.tasks import MapsTask, SamplesTask, SweepTask, Task
from diffprobe.callbacks.trainer_state import evaluated_module, is_fitting, results_folder
from diffprobe.datasets import DataSplits, open_data
from diffprobe.encoders import Encoder, Provenance
from diffprobe.errors import InputError
from diffprobe.randomness import run_seed
from diffprobe.results.grids import as_pixels, grid_figure
from diffprobe.results.manifest import read_manifest, write_manifest
from diffprobe.results.row_pictures import chosen_pictures
from diffprobe.results.store import Results
from diffprobe.results.table import Row, as_table
from diffprobe.runtime.conditions import conditions_for
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.generation import generate, sampling_levels
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.export import export_features
from diffprobe.sweeps.feature_maps import FEATURE_MAPS, FeatureMaps
from diffprobe.sweeps.job import PlannedRow
from diffprobe.sweeps.sweep import Sweep


class Evaluation:
    """It raises, when it is made, for whatever would fail at the first evaluation. All methods are collective.

    Attributes:
        model_name: The `model` column of the run's own rows.
        started_trained: Whether the run began with the weights of another model.
        results: The table. A `fit` continues the one in its folder.
        names: What each series is called among the scalars.
    """

    def __init__(self, trainer: Trainer, tasks: Sequence[Task], loaded_step: int | None = None) -> None:
        self.trainer = trainer
        self._loaded_step = loaded_step
        self.folder = results_folder(trainer)
        self.ranks = replace(Ranks.of(trainer), pause=self._allow_checkpoint)
        sweep_tasks = [task for task in tasks if isinstance(task, SweepTask)]
        self._exporting_tasks = [task for task in sweep_tasks if task.options.export]
        self._pictured: dict[MapsTask, DataSplits] = {}
        datamodule = getattr(trainer, "datamodule", None)
        with self._snapshot() as model:
            self.model_name = model.provenance.name
            self.started_trained = model.provenance.started_from is not None
            self._sweeps = RunSweeps(sweep_tasks, model, datamodule)
            checked = [self._sweeps.for_task(task, model, self.ranks) for task in sweep_tasks]
            for sweep in checked:
                sweep.check_conventions()
            for task in tasks:
                if isinstance(task, SamplesTask):
                    self._sampler(task, model)
                elif isinstance(task, MapsTask):
                    source = datamodule if task.data is None else task.data
                    self._pictured[task] = open_data(source, model, resolution=task.resolution)
                    FeatureMaps(model, self._pictured[task], task.options, self.ranks, task.resolution)
        if self.ranks.is_writer:
            for data in self._sweeps.named_by_tasks:
                print(f"The callbacks use {data.description()}")
        self.names = ScalarNames(checked)
        self._settings = _described(sweep_tasks, checked)
        self._datasets = self._sweeps.digests()
        self.results = self.ranks.on_writer(self._earlier_results) if is_fitting(trainer) else Results()

    @property
    def step(self) -> int:
        """How many optimiser steps the evaluated weights have had."""
        if self._loaded_step is not None:
            return self._loaded_step
        own = getattr(self.trainer.lightning_module, "provenance", None)
        return own.step if isinstance(own, Provenance) and own.step is not None else self.trainer.global_step

    def forget_present_step(self) -> None:
        self.results.drop_after(self.model_name, self.step - 1)

    def measure(self, tasks: Sequence[SweepTask], user_code_again: bool = False) -> Scalars:
        """Adds the rows of the present step that the table lacks, saves and shows them, and returns their scalars."""
        rows: list[Row] = []
        with self._snapshot() as model:
            for sweep in self._sweeps.for_tasks(tasks, model, self.ranks):
                rows += self._run(sweep, user_code_again)
        if not rows:
            return Scalars()
        for checkpoint in self._checkpoints():
            checkpoint.save_if_first(self.trainer)
        self.ranks.on_writer(self._save)
        table = as_table(rows)
        if table["input"].notna().any():
            show_curves(self.trainer, self.results.table(), self.step)
        if table["input"].isna().any():
            show_history(self.trainer, self.results.table(), self.step)
        return scalars(table[table["model"] == self.model_name], self.names)

    def export(self, only_if_missing: bool) -> None:
        """Writes the features of the tasks that ask for it."""
        folder = self.folder / "features"
        if not self._exporting_tasks or (only_if_missing and self.ranks.on_writer(folder.exists)):
            return
        with self._snapshot() as model:
            first, *others = self._sweeps.for_tasks(self._exporting_tasks, model, self.ranks)
            export_features(first.main, folder)
            for number, sweep in enumerate(others, start=2):
                export_features(sweep.main, self.folder / f"features-{number}")

    def draw_samples(self, task: SamplesTask, only_if_missing: bool) -> None:
        if only_if_missing and self.ranks.on_writer((self.folder / "samples.png").exists):
            return
        with self._snapshot() as model:
            samples = generate(self._sampler(task, model), task.count, task.sampler, task.steps)
        show_images(self.trainer, "samples", samples, 8, self.step)

    def draw_maps(self, task: MapsTask, only_if_missing: bool) -> None:
        if only_if_missing and self.ranks.on_writer((self.folder / f"{FEATURE_MAPS}.png").exists):
            return
        options = replace(task.options, check_convention=False)  # a half-trained model may seem to have another
        with self._snapshot() as model:
            picture = FeatureMaps(model, self._pictured[task], options, self.ranks, task.resolution).draw()
        if self.ranks.is_writer:
            show_picture(self.trainer, FEATURE_MAPS, as_pixels(grid_figure(picture)), self.step)

    def _earlier_results(self) -> Results:
        """A data set is known by its content. It may have a new name since, but a name may not have new content."""
        results = Results.read(self.folder)
        before = read_manifest(self.folder).get("datasets", {}) if len(results.table()) else {}
        for name, content in before.items():
            if self._datasets.get(name, content) != content:
                raise InputError(
                    f"{name} has changed since {self.folder} was evaluated on it; restore it, or train in a new folder"
                )
            renamed = [new for new, same in self._datasets.items() if same == content]
            if renamed and name not in renamed:
                results.rename_dataset(name, renamed[0])
        self._datasets = before | self._datasets
        return results

    def _run(self, sweep: Sweep, user_code_again: bool) -> list[Row]:
        def is_done(row: PlannedRow) -> bool:
            return self.results.is_current(row.columns) and not (user_code_again and row.involves_user_code)

        rows = []
        pictures = []
        self.results.recognise(sweep.planned_rows())
        show_progress = self.trainer.progress_bar_callback is not None
        for progress in sweep.run(is_done, show_progress):
            self.results.add(progress.rows)
            rows += progress.rows
            pictures += progress.pictures
        if self.ranks.is_writer:
            for name, picture in chosen_pictures(pictures, self.results, self.model_name).items():
                show_picture(self.trainer, name, picture, self.step)
        return rows

    def _sampler(self, task: SamplesTask, model: Encoder) -> Extractor:
        sampling_levels(model, task.sampler, task.steps)
        if len(model.shape) != 3:
            raise InputError("SampleGrid draws images, and these data are vectors")
        conditions = conditions_for(model, task.condition)
        return Extractor(model, self.ranks, model.provenance.seed or 0, conditions=conditions)

    def _save(self) -> None:
        """The rows go first, since those of an earlier format are migrated with the manifest that they came with."""
        self.results.save(self.folder)
        content = {
            "callbacks": self._settings,
            "datasets": self._datasets,
            "training_precision": self.trainer.precision,
        }
        write_manifest(self.folder, content, self.ranks)

    @contextmanager
    def _snapshot(self) -> Iterator[Encoder]:
        """The module's `denoiser` at the present step. The random number generators are left as they were."""
        with isolate_rng(include_cuda=False), torch.inference_mode(False), torch.no_grad():
            live = getattr(evaluated_module(self.trainer), "denoiser", None)
            if not isinstance(live, Encoder):
                raise InputError("diffprobe's callbacks need the module to have a `denoiser`; see diffprobe.wrap")
            model = copy.copy(live)
            seed = run_seed() if live.provenance.seed is None else live.provenance.seed
            model.provenance = replace(live.provenance, step=self.step, seed=seed)
            yield model

    def _allow_checkpoint(self) -> None:
        """An evaluation can be long, and a signal must not wait for its end."""
        for checkpoint in self._checkpoints():
            checkpoint.poll(self.trainer)

    def _checkpoints(self) -> list[SafeCheckpoint]:
        return [callback for callback in self.trainer.checkpoint_callbacks if isinstance(callback, SafeCheckpoint)]


def _described(tasks: Sequence[SweepTask], sweeps: Sequence[Sweep]) -> dict[str, Any]:
    """Each task's settings, for the manifest."""
    settings: dict[str, Any] = {}
    for index, (task, sweep) in enumerate(zip(tasks, sweeps, strict=True), start=1):
        extractor = sweep.main.context.extractor
        name = f"{task.name} {index}" if task.name in settings else task.name
        settings[name] = sweep.options.described() | {
            "condition": extractor.conditions.name,
            "data": sweep.samples.data.description(),
            "train_samples": len(sweep.samples.train),
            "test_samples": len(sweep.samples.test),
            "seed": sweep.seed,
            "precision": extractor.precision,
        }
    return settings
