"""From whatever a user gives as data to splits that fit a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from diffprobe.datasets.arrays import read_arrays
from diffprobe.datasets.assembly import apart_from
from diffprobe.datasets.images import Decoding
from diffprobe.datasets.resizing import Resolution, at_size, in_colour_for, sides
from diffprobe.datasets.specs import DataSpec
from diffprobe.datasets.splits import DataSplits, HasSplits
from diffprobe.datasets.torch_datasets import as_arrays, is_dataset
from diffprobe.datasets.training_data import followed, is_trained_on, require_unseen_test, training_spec
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError


@dataclass(frozen=True)
class _Settings:
    """What the user says about the data, besides which they are."""

    root: str | None
    resolution: Resolution
    arguments: dict[str, Any]

    def open(self, spec: DataSpec) -> DataSplits:
        spec = replace(spec, arguments=spec.arguments | self.arguments, resolution=self.resolution or spec.resolution)
        return spec.under(self.root).open()


def open_data(
    data: Any,
    model: Encoder,
    root: str | None = None,
    resolution: Resolution = None,
    arguments: dict[str, Any] | None = None,
) -> DataSplits:
    """`data` is a name, a path, arrays or Datasets by split, one Dataset, a DataModule, or None for a run's own."""
    settings = _Settings(root, resolution, arguments or {})
    splits = _as_asked(data, model, settings)
    own_size = list(model.shape[1:])
    if resolution is None or training_spec(model) is None or list(splits.train.shape[1:]) == own_size:
        return _unseen_by(model, splits)
    # A run's training images can be recognised only at the size at which it saw them.
    unseen = _unseen_by(model, _as_asked(data, model, replace(settings, resolution=own_size)))
    return _tested_within(splits, unseen)


def _unseen_by(model: Encoder, data: DataSplits) -> DataSplits:
    require_unseen_test(model.provenance, data)
    return _apart_from_own_data(data, model)


def _tested_within(data: DataSplits, other: DataSplits) -> DataSplits:
    """The data with only those test and validation samples that the same data, at another size, have too."""
    test = data.test.take(torch.isin(data.test.index, other.test.index))
    validation = None
    if data.validation is not None and other.validation is not None:
        validation = data.validation.take(torch.isin(data.validation.index, other.validation.index))
    return replace(
        data, test=test, validation=validation, left_out=list(dict.fromkeys([*data.left_out, *other.left_out]))
    )


def _as_asked(data: Any, model: Encoder, settings: _Settings) -> DataSplits:
    if isinstance(data, DataSplits):
        splits = _at(data, settings.resolution)
    elif data is None:
        splits = _own_data(model, settings)
    elif isinstance(data, str | Path):
        splits = _named_data(DataSpec.of(data), model, settings)
    elif isinstance(data, Mapping):
        splits = _in_memory(data, model, settings)
    elif is_dataset(data):
        splits = _in_memory({"train": data}, model, settings)
    elif isinstance(data, HasSplits):
        splits = _at(data.splits, settings.resolution)
    else:
        hint = "; give its `dataset`" if isinstance(data, DataLoader) else ""
        raise InputError(
            f"data must be a name, a path, arrays, a Dataset or a diffprobe DataModule, not {type(data).__name__}{hint}"
        )
    return in_colour_for(model.shape, splits)


def fitted_to(shape: Sequence[int], model: Encoder, resolution: Resolution) -> Encoder:
    """The model for such samples. Only a `resolution` that the user asks for changes the size its network runs at."""
    if resolution is not None:
        model = model.at_resolution(resolution)
    return model.sized_for(shape)


def with_training_data(data: DataSplits, model: Encoder, root: str | None = None) -> DataSplits:
    """The same data for the probes, and as the denoiser's samples those that a run records."""
    spec = training_spec(model)
    if spec is None:
        return data
    if is_trained_on(model, data):
        return replace(data, mirrored=spec.flip and len(data.seen.shape) == 3)
    return data.for_denoiser_of(_open_recorded(replace(spec, probe_data=None), model, _Settings(root, None, {})))


def _at(data: DataSplits, resolution: Resolution) -> DataSplits:
    """Data that are open already are scaled as they are."""
    size = sides(resolution)
    return data if size is None or size == data.train.shape[1:] else at_size(data, size)


def _apart_from_own_data(data: DataSplits, model: Encoder) -> DataSplits:
    """A labelled set is often a part of the folder that a run was trained on. That is checked if it still exists."""
    spec = training_spec(model)
    if spec is None or "path" not in spec.arguments or is_trained_on(model, data):
        return data
    try:
        own = replace(spec, probe_data=None).open()
    except InputError:
        return data
    return apart_from(own, data)


def _in_memory(content: Mapping[str, Any], model: Encoder, settings: _Settings) -> DataSplits:
    arguments = settings.arguments
    if content and all(map(is_dataset, content.values())):
        decoding = Decoding(sides(settings.resolution or model.shape[1:] or None), model.shape[0])
        content = as_arrays(content, decoding)
        arguments = {"name": "dataset"} | arguments
    data = DataSpec("npz", resolution=settings.resolution).arrange(read_arrays(content, **arguments))
    trained_on = training_spec(model)
    if trained_on and trained_on.subset_size and trained_on.subset_size <= len(data.seen):
        with_subset = replace(trained_on, probe_data=None, resolution=None).arrange(data)
        if is_trained_on(model, with_subset):
            return with_subset
    return data


def _own_data(model: Encoder, settings: _Settings) -> DataSplits:
    spec = training_spec(model)
    if spec is None:
        raise InputError(f"{model.provenance.name} does not record its data; give --data")
    return _open_recorded(spec, model, settings)


def _open_recorded(spec: DataSpec, model: Encoder, settings: _Settings) -> DataSplits:
    path = spec.arguments.get("path")
    if not path or Path(path).exists():
        return settings.open(spec)
    moved = _if_identical(followed(spec), model, settings)
    if moved is None:
        raise InputError(f"{model.provenance.name} was trained on {path}, which is gone; give its new place as --data")
    return moved


def _named_data(asked: DataSpec, model: Encoder, settings: _Settings) -> DataSplits:
    """The data that a run was trained on keep that run's resolution and other settings, wherever they lie now."""
    trained_on = training_spec(model)
    if trained_on is not None and trained_on.kind == asked.kind:
        own = replace(trained_on, probe_data=None)
        if own.arguments.get("path") == asked.arguments.get("path"):
            return settings.open(own)
        moved = _if_identical(own.at(asked.arguments["path"]), model, settings)
        if moved is not None:
            return moved
    return settings.open(asked.sized_for(model.shape))


def _if_identical(spec: DataSpec, model: Encoder, settings: _Settings) -> DataSplits | None:
    try:
        data = settings.open(spec)
    except InputError:  # the run's settings do not even apply to these data
        return None
    return data if is_trained_on(model, data) else None
