"""The sweeps that serve a run's tasks at one step."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from diffprobe.callbacks.tasks import SweepTask
from diffprobe.datasets import DataSplits, open_data
from diffprobe.datasets.splits import HasSplits
from diffprobe.datasets.training_data import is_trained_on
from diffprobe.encoders import Encoder
from diffprobe.files import digest
from diffprobe.runtime.cache import FeatureCache
from diffprobe.runtime.latents import LatentStore
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.sweep import Sweep

# Each metric keeps its own value of these, so tasks that differ in them can still share their samples.
_OF_SAMPLES = ("samples", "descriptor", "encoder", "real_samples")


class RunSweeps:
    """Opens each task's data once for the whole run. `default_data` is the Trainer's DataModule, if it has one."""

    def __init__(self, tasks: Sequence[SweepTask], model: Encoder, default_data: Any) -> None:
        self._data: dict[SweepTask, DataSplits] = {}
        self._latent_store = LatentStore(FeatureCache())  # unlike features, latents are the same at every step
        self.named_by_tasks: list[DataSplits] = []
        opened: dict[object, DataSplits] = {}
        for task in tasks:
            source = default_data if task.data is None else task.data
            key = (source if isinstance(source, str | Path) else id(source), str(task.resolution))
            if key not in opened:
                opened[key] = _named_apart(open_data(source, model, resolution=task.resolution), list(opened.values()))
                if task.data is not None:
                    self.named_by_tasks.append(opened[key])
            self._data[task] = opened[key]
            needs_training_data = any(metric.needs_training_data for metric in task.options.metric_objects())
            if needs_training_data and isinstance(default_data, HasSplits) and not is_trained_on(model, opened[key]):
                self._data[task] = opened[key].for_denoiser_of(default_data.splits)

    def digests(self) -> dict[str, str]:
        """The content of each data set, by its name in the rows."""
        named = [each for data in self._data.values() for each in (data.of_denoiser, data)]
        return {data.name: digest(_content(data)) for data in named}

    def for_task(self, task: SweepTask, model: Encoder, ranks: Ranks) -> Sweep:
        return self._for_group([task], model, ranks)

    def for_tasks(self, tasks: Sequence[SweepTask], model: Encoder, ranks: Ranks) -> list[Sweep]:
        """Tasks that differ only in their metrics share one sweep, and so their forward passes."""
        groups: list[list[SweepTask]] = []
        for task in tasks:
            matching = [group for group in groups if self._differ_only_in_metrics(group[0], task)]
            if matching:
                matching[0].append(task)
            else:
                groups.append([task])
        return [self._for_group(group, model, ranks) for group in groups]

    def _for_group(self, group: Sequence[SweepTask], model: Encoder, ranks: Ranks) -> Sweep:
        data = self._data[group[0]]
        metrics = [metric for task in group for metric in task.options.metric_objects()]
        options = _capped(group[0].options.changed(metrics=metrics), data)
        return Sweep(model, data, options, ranks, latent_store=self._latent_store, resolution=group[0].resolution)

    def _differ_only_in_metrics(self, a: SweepTask, b: SweepTask) -> bool:
        return self._data[a] is self._data[b] and _all_but_metrics(a.options) == _all_but_metrics(b.options)


def _all_but_metrics(options: SweepOptions) -> dict[str, Any]:
    """Tensors do not compare as equal or unequal, so a tensor as the condition is stood for by its identity."""
    condition = id(options.condition) if torch.is_tensor(options.condition) else options.condition
    return options.values() | dict.fromkeys(["metrics", "export", *_OF_SAMPLES]) | {"condition": condition}


def _named_apart(data: DataSplits, others: list[DataSplits]) -> DataSplits:
    """Two dictionaries of arrays, or two folders called `images`, must not share their rows."""
    for other in others:
        if other.name == data.name and _content(other) != _content(data):
            return replace(data, name=f"{data.name}-{digest(_content(data))[:6]}")
    return data


def _content(data: DataSplits) -> list[str]:
    return [split.identity for split in (data.train, data.test, data.validation) if split is not None]


def _capped(options: SweepOptions, data: DataSplits) -> SweepOptions:
    """A callback's sample counts only bound its cost, so one config serves smaller data too."""
    if options.probe_size is not None and options.probe_size > len(data.train):
        options = options.changed(probe_size=None)
    if options.test_size is not None and options.test_size > len(data.test):
        options = options.changed(test_size=None)
    return options
