"""What is known about the samples that a model was trained on."""

from dataclasses import replace
from pathlib import Path

from diffprobe.datasets.specs import DataSpec
from diffprobe.datasets.splits import DataSplits, Split
from diffprobe.encoders import Encoder, Provenance
from diffprobe.errors import InputError, reading


def training_spec(model: Encoder) -> DataSpec | None:
    """What a run was trained on. A root that does not exist on this machine gives way to the default."""
    if not model.provenance.data:
        return None
    with reading("the checkpoint's description of its data"):
        spec = DataSpec(**model.provenance.data)
        if (root := spec.arguments.get("root")) and not Path(root).is_dir():
            return replace(spec, arguments=spec.arguments | {"root": None})
    return spec


def followed(spec: DataSpec) -> DataSpec:
    """Data that have moved with their project lie at the same ending of their path, under the working folder.

    The caller must check that they are the same data.
    """
    moved = spec.at(_existing_ending(spec.arguments["path"]))
    if spec.probe_data and Path(spec.probe_data).is_absolute():
        return replace(moved, probe_data=_existing_ending(spec.probe_data))
    return moved


def _existing_ending(path: str) -> str:
    parts = Path(path).parts
    endings = [Path(*parts[start:]).absolute() for start in range(len(parts))]
    return next((str(ending) for ending in endings if ending.exists()), path)


def require_unseen_test(trained: Provenance, data: DataSplits) -> None:
    """One file more or less moves an automatic split, and the new test split would hold a run's training samples."""
    paths = [(spec or {}).get("arguments", {}).get("path") for spec in (trained.data, data.spec)]
    is_own = data.origin is None and paths[0] is not None and paths[0] == paths[1]
    if is_own and data.has_automatic_test and trained.training_data != data.seen.fingerprint:
        raise InputError(
            f"{data.name} has changed since {trained.name} was trained on it, so its automatic test split now "
            "holds training samples; restore it, or give data that have a test split of their own"
        )


def is_trained_on(model: Encoder, data: DataSplits) -> bool:
    """Whether the model's training samples are, to the byte, those that the data offer a denoiser."""
    recorded = model.provenance.training_data
    return recorded is not None and recorded == data.seen.fingerprint


def seen_by(model: Encoder, data: DataSplits) -> Split | None:
    """The samples of the probed training split that the model has seen. None if it may have seen any of them."""
    is_whole_story = data.origin is None and model.provenance.started_from is None
    return data.seen if is_whole_story and is_trained_on(model, data) else None


def require_training_data(model: Encoder, data: DataSplits, user: str) -> None:
    """A model that does not record its data is taken to have been trained on these."""
    if model.provenance.training_data is not None and not is_trained_on(model, data):
        raise InputError(
            f"{user} needs the samples that {model.provenance.name} was trained on, and those of "
            f"{data.of_denoiser.name} are others or have changed; restore them, or give their new place as the data"
        )
