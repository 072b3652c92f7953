"""The four kinds of metric: of one cell, of whole feature maps, of a curve over levels, and of the whole model."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Tap
from diffprobe.errors import InputError, require_choice
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.pictures import Picture
from diffprobe.metrics.uncertainty import Estimate
from diffprobe.runtime.extraction import ForwardPass, Outlet
from diffprobe.runtime.fingerprints import tensor_fingerprint
from diffprobe.theory import Mixture

# The `chosen_on` of a metric that can choose, where the data have too few samples for it.
NOTHING_CHOOSES = "nothing"


@dataclass(frozen=True)
class Cell:
    """Where features come from: a level (None for a plain encoder), `clean` or `noisy` input, and an outlet."""

    sigma: float | None
    input: str
    outlet: Outlet


@dataclass(frozen=True)
class Level:
    """The cells that one forward pass serves: a level, `clean` or `noisy` input, and a tap for each layer's map."""

    sigma: float | None
    input: str
    taps: list[Tap]

    def over(self, split: Split) -> ForwardPass:
        return ForwardPass(split, self.sigma, self.input == "noisy")


@dataclass(frozen=True)
class Score:
    """What a metric found.

    Attributes:
        estimate: The value that is reported, with its interval.
        validation: Only this may choose a level, layer or checkpoint.
        probe_c: The inverse strength of a probe's penalty.
        details: Whatever a curve metric needs from its member.
        pictures: By name, a `PictureGrid` or images (rows, columns, C, H, W) in [-1, 1]. Those of the chosen cell
            are saved beside the table, and shown in a run's TensorBoard.
        chosen_on: Which samples `validation` comes from.
        if_chosen: What is reported if this cell is chosen, where test samples had a part in `validation`.
        note: What a reader must know about the value.
        parts: Further numbers behind the value, by a name with a slash, such as `iou/sky`. Each becomes a column.
    """

    estimate: Estimate
    validation: Estimate | None = None
    probe_c: float | None = None
    details: Any = None
    pictures: dict[str, Picture] = field(default_factory=dict)
    chosen_on: str | None = None
    if_chosen: Estimate | None = None
    note: str | None = None
    parts: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ClosedForm:
    """A value that the theory gives, under the model name `theory/NAME`."""

    name: str
    value: float


class Metric:
    """Everything about one kind of number. Subclass `CellMetric`, `MapMetric`, `CurveMetric` or `ModelMetric`.

    Each argument of the constructor that is kept as an attribute of the same name becomes a column of the
    metric's rows, so that two settings of one metric never mix.

    Attributes:
        name: The `metric` column.
        label: The axis label. By default the name.
        lower_is_better: Which direction wins.
        is_share: Whether its values lie from 0 to 1, as an accuracy's do.
        split: Which samples `n` counts: test, train or generated.
        needs_labels: Whether unlabelled data are refused.
        needs_denoiser: Whether a plain encoder is refused, and left out as a baseline.
        needs_training_data: Whether it looks at what the model was trained on, whatever data are probed.
        is_probe: Whether it learns from labelled training samples and is scored on others, so that `search` can race
            its cells on fewer of both.
        revision: Raise it when the metric's numbers change. Stored rows of an earlier one are then measured again.
    """

    name: str
    label: str = ""
    lower_is_better: bool = False
    is_share: bool = False
    split: str = "test"
    needs_labels: bool = False
    needs_denoiser: bool = False
    needs_training_data: bool = False
    is_probe: bool = False
    revision: int = 1

    def options(self) -> dict[str, float | str | None]:
        """Its own settings, as cells of the results table."""
        arguments = inspect.signature(type(self)).parameters
        return {name: _as_cell(getattr(self, name)) for name in arguments if _is_option(self, name)}

    def columns(self, context: MetricContext) -> Mapping[str, float | str]:
        """Further cells of its rows, which are known only once it has been checked against the model and data."""
        return {}

    def setting(self) -> str:
        """Metrics with the same setting have the same rows."""
        return f"{self.name} {self.options()}"

    def can_choose(self, context: MetricContext) -> bool:
        """False if its scores will have no `validation`. A monitor on it is then refused before training."""
        return True

    def applies_to(self, model: Encoder) -> bool:
        return isinstance(model, Denoiser) or not self.needs_denoiser

    def check(self, context: MetricContext) -> None:
        """Raises an InputError, before any work, if it cannot be measured."""
        model = context.extractor.encoder
        if not self.applies_to(model):
            raise InputError(f"{self.name} needs a denoiser, and {model.provenance.name} is a plain encoder")
        if self.needs_labels:
            context.samples.require_labels(self.name)


class CellMetric(Metric, ABC):
    """A number for each level, input and tap.

    Attributes:
        reads: The splits whose arrays `score` gets, in this order: train, test or both.
        reads_posterior: Whether those arrays are the posterior and not a tap's features. They stay on the CPU.
        flattens: Whether each array is (N, D). Otherwise it keeps its shape, such as (N, C, H, W).
        input: `clean` or `noisy`, if the metric has only one meaning, whatever the sweep asks for.
    """

    reads: Sequence[str] = ("train", "test")
    reads_posterior: bool = False
    flattens: bool = True
    input: str | None = None

    @abstractmethod
    def score(self, context: MetricContext, *arrays: Any, **_: Any) -> Score:
        """Gets one float32 array for each of its `passes`. It runs on one rank only, without gradients."""

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        """The forward passes that it reads at a cell. By default, one for each split in `reads`."""
        splits = {"train": context.samples.train, "test": context.samples.test}
        return [ForwardPass(splits[name], cell.sigma, cell.input == "noisy") for name in self.reads]

    def prepare(self, context: MetricContext) -> None:
        """Runs on all ranks before any `score`: the place for shared work, kept with `context.remember`."""

    def closed_form(self, mixture: Mixture, sigma: float, noisy: bool) -> ClosedForm | None:
        """What the theory says on MoLRG data, if anything."""
        return None

    def applies_to(self, model: Encoder) -> bool:
        return isinstance(model, Denoiser) or not (self.needs_denoiser or self.reads_posterior)

    def check(self, context: MetricContext) -> None:
        super().check(context)
        for name in self.reads:
            require_choice(f"split for {self.name} to read", name, ("train", "test"))
        if "test" in self.reads and len(context.samples.test) < 2:
            raise InputError(f"{self.name} needs two or more test samples from {context.samples.data.name}")


class MapMetric(Metric, ABC):
    """A number for each level, input and layer, from feature maps that are too large to keep.

    It runs its own passes with `context.extractor.stream`, for all layers at once. The sweep's readouts do not apply.
    """

    @abstractmethod
    def score(self, context: MetricContext, level: Level) -> list[Score]:
        """One for each of the level's taps. Runs on all ranks, which must all return the same."""

    def sample_count(self, context: MetricContext) -> int:
        """How many samples it will put through the model at one level, for the progress bar."""
        return 0


class CurveMetric(Metric, ABC):
    """A number for each level, input and tap that depends on the other levels too.

    Attributes:
        member: The cell metric that it builds on.
    """

    member: CellMetric

    @abstractmethod
    def combine(self, context: MetricContext, scores: list[Score]) -> list[Score]:
        """From the member's scores at all levels, in ascending order, to its own."""

    def check(self, context: MetricContext) -> None:
        super().check(context)
        self.member.check(context)


class ModelMetric(Metric, ABC):
    """One number for the whole model."""

    @abstractmethod
    def score(self, context: MetricContext) -> Score:
        """Runs on all ranks, which must all return the same."""

    def sample_count(self) -> int:
        """How many samples it will put through the model, for the progress bar."""
        return 0


def _is_option(metric: Metric, name: str) -> bool:
    """An argument such as `label` only describes the metric."""
    return hasattr(metric, name) and name not in Metric.__annotations__


def _as_cell(value: Any) -> float | str | None:
    if isinstance(value, bool | Path | list | tuple | dict):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Tensor):
        return f"tensor {tensor_fingerprint({'option': value})[:12]}"
    if hasattr(value, "tolist"):
        return _as_cell(value.tolist())
    return getattr(value, "__name__", type(value).__name__)
