"""A chosen cell with its linear probe, as an object for new images and as two files that run nothing."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.new_samples import new_samples
from diffprobe.datasets.opening import fitted_to
from diffprobe.encoders import Encoder
from diffprobe.encoders.readouts import READOUTS, ReadoutLike, as_readout
from diffprobe.errors import InputError, reading
from diffprobe.files import atomic, write_json
from diffprobe.loading import load_with
from diffprobe.loading.options import LoadOptions
from diffprobe.metrics.probes import Linear
from diffprobe.progress import progress_bar
from diffprobe.runtime.conditions import conditions_for
from diffprobe.runtime.extraction import Extractor, ForwardPass
from diffprobe.runtime.fingerprints import model_fingerprint
from diffprobe.runtime.ranks import Ranks
from diffprobe.runtime.stock import is_stock
from diffprobe.tensor_digests import tensor_fingerprint

FORMAT_VERSION = 1
RECORD = "probe.json"
TENSORS = "probe.safetensors"


@dataclass(frozen=True)
class ProbeRecord:
    """Everything about a probe but its tensors, as plain values.

    Attributes:
        model: What `load` opens, with its `load_options`. None for a model that was given as an object.
        weights: The fingerprint of that model, as it ran on samples of `shape` and at `resolution`.
        value_range: The values of black and white, if the user gave them.
        classes: The name of each column of the probabilities. Empty if the data had no labels.
        found: What the search reported: its metric, and that metric's value with its interval.
        asked: A digest of what the search was asked, so that another does not replace it.
    """

    model: str | None
    load_options: dict[str, Any]
    weights: str
    shape: list[int]
    resolution: int | list[int] | None
    value_range: list[float] | None
    sigma: float | None
    input: str
    layer: str
    readout: str
    seed: int
    precision: str
    classes: list[str]
    found: dict[str, Any]
    asked: str


@dataclass(eq=False)
class Probe:
    """The cell that `search` chose, with the linear probe that it fitted there.

    Its methods take an image file, a folder or zip of them, a PIL image, a list of files or of PIL images, or an
    array. Those are cropped and scaled as the probe's own data were.

    Attributes:
        record: Its level, layer, classes and reported value, and how to open its model.
        tensors: `centre`, `weight` and `bias` if it has classes, and the `condition` if the model gets one.
    """

    record: ProbeRecord
    tensors: dict[str, Tensor] = field(repr=False)
    model: Encoder = field(repr=False)
    readout: ReadoutLike = field(repr=False)
    ranks: Ranks = field(repr=False)

    @property
    def sigma(self) -> float | None:
        return self.record.sigma

    @property
    def layer(self) -> str:
        return self.record.layer

    @property
    def classes(self) -> list[str]:
        return self.record.classes

    def features(self, images: Any) -> np.ndarray:
        """float32 (N, ...) at the chosen level and layer."""
        return self.features_of(self.prepared(images)).numpy()

    def probabilities(self, images: Any) -> np.ndarray:
        """(N, classes), in the order of `classes`."""
        self.require_classes()
        return self.classify(self.features_of(self.prepared(images))).numpy()

    def predict(self, images: Any) -> np.ndarray:
        """(N,): each sample's likeliest class, as the data name it."""
        return np.array(self.classes)[self.probabilities(images).argmax(1)]

    def prepared(self, images: Any) -> Split:
        return new_samples(images, self.model.shape, self.record.value_range)

    @torch.no_grad()
    def features_of(self, split: Split) -> Tensor:
        """Collective."""
        (tap,) = self.model.taps([self.layer], [self.readout])
        extractor = self._extractor
        with progress_bar(len(split), "apply", "sample", shown=self.ranks.is_writer) as bar:
            extractor.advance = bar.update
            return extractor.extract(ForwardPass(split, self.sigma, self.record.input == "noisy"), [tap])[tap]

    def classify(self, features: Tensor) -> Tensor:
        """Features (N, ...) -> probabilities (N, classes)."""
        linear = Linear(self.tensors["centre"], self.tensors["weight"], self.tensors["bias"])
        return linear(features.flatten(1)).softmax(1)

    def require_classes(self) -> None:
        if not self.classes:
            raise InputError("this probe was found on data with no classes, so it gives features alone")

    @cached_property
    def _extractor(self) -> Extractor:
        conditions = conditions_for(self.model, self.tensors.get("condition"))
        return Extractor(self.model, self.ranks, self.record.seed, self.record.precision, conditions=conditions)

    def save(self, folder: Path) -> None:
        """The record goes last, so that it never stands without its tensors."""
        with atomic(folder / TENSORS) as file:
            file.write(safetensors.torch.save({name: each.contiguous() for name, each in self.tensors.items()}))
        write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **asdict(self.record)})


def read_record(folder: Path) -> ProbeRecord:
    if not (folder / RECORD).exists():
        raise InputError(f"there is no {RECORD} in {folder}; `diffprobe search` writes one")
    with reading(folder / RECORD):
        stored = json.loads((folder / RECORD).read_bytes())
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{folder} has a probe of format {version}; upgrade diffprobe")
        return ProbeRecord(**stored)


def open_probe(
    folder: Path,
    ranks: Ranks,
    model: Encoder | str | Path | None = None,
    network: type[torch.nn.Module] | None = None,
    readout: ReadoutLike | None = None,
) -> Probe:
    """Code that the files name is never imported, so a user's own `network` or `readout` must be given again."""
    record = read_record(folder)
    with reading(folder / TENSORS):
        tensors = safetensors.torch.load((folder / TENSORS).read_bytes())
    if readout is None and record.readout not in READOUTS:
        raise InputError(f"the probe's readout, {record.readout}, is your own; give it again as readout")
    if readout is not None and as_readout(readout).name != record.readout:
        raise InputError(f"the probe's readout is {record.readout}, not {as_readout(readout).name}")
    return Probe(record, tensors, _model_of(record, model, network), readout or record.readout, ranks)


def _model_of(
    record: ProbeRecord, given: Encoder | str | Path | None, network: type[torch.nn.Module] | None
) -> Encoder:
    given = given or record.model
    if given is None:
        raise InputError("the probe's model was given as an object, so it cannot be opened; give it again as model")
    model = (
        given if isinstance(given, Encoder) else load_with(given, LoadOptions(**record.load_options, network=network))
    )
    model = fitted_to(record.shape, model, record.resolution)
    if weights_of(model) != record.weights:
        raise InputError(
            f"{model.provenance.name} is not the model that the probe was fitted on, or has been trained since; "
            "give that model, or its checkpoint, as model"
        )
    return model


def weights_of(model: Encoder) -> str:
    """What user code computes differs by rounding from machine to machine, so only its weights count."""
    return model_fingerprint(model) if is_stock(model) else tensor_fingerprint(model.state_dict())
