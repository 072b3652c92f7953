"""What is known about the samples that a model was trained on."""

from dataclasses import replace
from pathlib import Path

from diffprobe.datasets.specs import DataSpec
from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.encoders import Encoder
from diffprobe.errors import InputError, reading


def training_spec(model: Encoder) -> DataSpec | None:
    """What a run was trained on. A root that does not exist on this machine gives way to the default."""
    if not model.provenance.data:
        return None
    with reading("the checkpoint's description of its data"):
        spec = DataSpec(**model.provenance.data)
        if (root := spec.arguments.get("root")) and not Path(root).is_dir():
            return replace(spec, arguments=spec.arguments | {"root": None})
        if path := spec.arguments.get("path"):
            spec = spec.at(_followed(path))
        if spec.probe_data and Path(spec.probe_data).is_absolute():
            spec = replace(spec, probe_data=_followed(spec.probe_data))
    return spec


def _followed(path: str) -> str:
    """Data that have moved with their project lie at the same ending of the path, under the working folder."""
    parts = Path(path).parts
    endings = [Path(*parts[start:]).absolute() for start in range(len(parts))]
    return next((str(ending) for ending in endings if ending.exists()), path)


def is_trained_on(model: Encoder, data: DataSplits) -> bool:
    """Whether the model's training samples are, to the byte, those that the data offer a denoiser."""
    return model.provenance.training_data == data.seen.fingerprint


def seen_by(model: Encoder, data: DataSplits) -> Split | None:
    """The samples of the probed training split that the model has seen. None if it may have seen any of them."""
    return data.seen if data.origin is None and is_trained_on(model, data) else None


def require_training_data(model: Encoder, data: DataSplits, user: str) -> None:
    """A model that does not record its data is taken to have been trained on these."""
    if model.provenance.training_data is not None and not is_trained_on(model, data):
        raise InputError(
            f"{user} needs the samples that {model.provenance.name} was trained on, and those of "
            f"{data.of_denoiser.name} are others or have changed; restore them, or give their new place as the data"
        )
