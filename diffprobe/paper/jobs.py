"""The two kinds of work that a figure asks for.

A job's name is its label followed by a digest of everything that it does. Two different jobs therefore never
share a name or a folder, and figures that ask for the same job share it.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from diffprobe.encoders import Readout
from diffprobe.files import digest
from diffprobe.metrics import Metric
from diffprobe.metrics.catalog import is_shipped
from diffprobe.sweeps.options import SweepOptions
from diffprobe.theory import Mixture

CONTROL_OF = "control_of"


@dataclass(frozen=True, eq=False)
class Run:
    """A training run: the `config` of a `diffprobe fit`."""

    label: str
    config: dict[str, Any]

    @cached_property
    def name(self) -> str:
        return f"{self.label}-{digest(self.config)[:8]}"


@dataclass(frozen=True, eq=False)
class Source:
    """Rows for a figure's table.

    Attributes:
        label: The start of its name.
        model: A run, several DAE runs that form one bank, a hub id, or a mixture for its optimal posterior.
        options: The arguments of `diffprobe.sweep`. With None, the rows are what the run's own callbacks found
            at its end.
        model_name: The `model` column of the model's own rows in the figure. By default it keeps its own.
        dataset_name: The same for the `dataset` column of all rows.
        is_control: Whether it was made by `controls.control`.
    """

    label: str
    model: Run | list[Run] | str | Mixture
    options: dict[str, Any] | None = None
    model_name: str | None = field(default=None, kw_only=True)
    dataset_name: str | None = field(default=None, kw_only=True)
    is_control: bool = field(default=False, kw_only=True)

    @property
    def runs(self) -> list[Run]:
        if isinstance(self.model, Run):
            return [self.model]
        return self.model if isinstance(self.model, list) else []

    @property
    def follows_training(self) -> bool:
        """Whether it has rows of every checkpoint that its run kept."""
        return bool(self.options and self.options.get("all_checkpoints"))

    @property
    def involves_user_code(self) -> bool:
        """Such code may have been edited, so its rows are scored anew each time."""
        given = {name: value for name, value in (self.options or {}).items() if name in ("metrics", "readouts")}
        options = SweepOptions(**given)
        has_own_metric = not all(is_shipped(metric) for metric in options.metric_objects())
        return has_own_metric or not all(readout.is_shipped for readout in options.readout_objects())

    @cached_property
    def model_id(self) -> str:
        """Names the model, whatever is measured on it."""
        if isinstance(self.model, Mixture):
            return str(asdict(self.model))
        return self.model if isinstance(self.model, str) else " ".join(run.name for run in self.runs)

    @cached_property
    def name(self) -> str:
        return f"{self.label}-{digest(self.model_id, _plain(self.options))[:8]}"


def _plain(value: Any) -> Any:
    """A metric or readout of the user's is named in a way that is the same in every process."""
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, Metric):
        return value.setting()
    if isinstance(value, Readout):
        return value.name
    return getattr(value, "__name__", value)


def runs_of(sources: Iterable[Source]) -> list[Run]:
    """Each run once."""
    return list({run.name: run for source in sources for run in source.runs}.values())


def sweeps_of(sources: Iterable[Source]) -> list[Source]:
    """Each source that needs a sweep, once."""
    return list({source.name: source for source in sources if source.options is not None}.values())
