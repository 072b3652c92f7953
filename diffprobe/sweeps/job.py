"""One model's part of a sweep: which numbers it has, and their rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from diffprobe.datasets import DataSplits
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Provenance, Tap
from diffprobe.errors import InputError
from diffprobe.metrics import Cell, CellMetric, CurveMetric, MapMetric, Metric, MetricContext
from diffprobe.metrics.catalog import is_shipped
from diffprobe.progress import progress_bar
from diffprobe.results.row_pictures import RowPicture
from diffprobe.results.table import Row, grid_cell, metric_columns, score_columns
from diffprobe.runtime.fingerprints import behaviour
from diffprobe.sweeps.executor import execute
from diffprobe.sweeps.plan import Grid, Measurement, cell_metric_of, make_plan, measurements


@dataclass(frozen=True)
class PlannedRow:
    """A row before its value is known. If user code has a part in it, a stored value may be out of date."""

    columns: Row
    involves_user_code: bool = False


@dataclass
class Progress:
    """Newly finished rows, and the pictures that their metrics drew for each of them."""

    rows: list[Row] = field(default_factory=list)
    pictures: list[RowPicture] = field(default_factory=list)


IsDone = Callable[[PlannedRow], bool]


class SweepJob:
    """It checks everything when it is made; `run` does the work.

    `provenance` names the model in the rows, and `extra_columns` say what else sets them apart.
    """

    def __init__(
        self,
        context: MetricContext,
        grid: Grid,
        metrics: Sequence[Metric],
        provenance: Provenance,
        extra_columns: Row | None = None,
    ) -> None:
        self.context = context
        self.grid = grid
        self.metrics = list(metrics)
        self.provenance = provenance
        self.extra_columns = extra_columns or {}
        self._check()
        self.planned = {measurement: self._planned_row(measurement) for measurement in measurements(metrics, grid)}
        make_plan(list(self.planned), grid, context)  # a metric may refuse a level when it names its passes

    @property
    def model(self) -> Encoder:
        return self.context.extractor.encoder

    def _check(self) -> None:
        require_fitting_shapes(self.context.samples.data, self.model, self.provenance.name)
        for metric in self.metrics:
            metric.check(self.context)
        self.context.extractor.admit(self.grid.taps)

    def run(self, is_done: IsDone, show_progress: bool) -> Iterator[Progress]:
        """Yields the rows of one level at a time, leaving out those that are done."""
        wanted = {measurement: row for measurement, row in self.planned.items() if not is_done(row)}
        plan = make_plan(list(wanted), self.grid, self.context)
        extractor = self.context.extractor
        with progress_bar(
            plan.sample_count, "sweep", "sample", shown=show_progress and extractor.ranks.is_writer
        ) as bar:
            extractor.advance = bar.update
            for scores in execute(plan, self.context):
                progress = Progress()
                for measurement, score in scores.items():
                    if measurement in wanted:
                        row = wanted[measurement].columns | score_columns(score)
                        progress.rows.append(row)
                        progress.pictures += [RowPicture(row, *named) for named in score.pictures.items()]
                yield progress
        extractor.release()

    def behaviour(self, other_sigmas: Iterable[float]) -> dict[str, str]:
        """Fingerprints of what the model computes, at the job's levels and at those others that it accepts."""
        sigmas = list(self.grid.sigmas)
        if isinstance(self.model, Denoiser):
            sigmas += [sigma for sigma in other_sigmas if self.model.levels.accepts(sigma)]
        split = self.context.samples.train.take(slice(2))
        asked = self.context.extractor.conditions
        conditions: dict[str, Tensor | None] = {"": None}
        if asked.name is not None:
            conditions[f" for {asked.name}"] = asked.of_samples(split, slice(None))
        parts = behaviour(self.model, split.samples(), dict.fromkeys(sigmas), conditions)
        owner = " ".join(filter(None, [self.provenance.name, self.extra_columns.get("weights")]))
        return {f"{owner}, {part}": fingerprint for part, fingerprint in parts.items()}

    def _planned_row(self, measurement: Measurement) -> PlannedRow:
        metric = measurement.metric
        cell = measurement.cell
        columns = self._model_columns() | metric_columns(metric) | dict(metric.columns(self.context))
        if metric.needs_training_data:
            columns["dataset"] = self.context.samples.data.of_denoiser.name
        if cell is not None:
            columns |= self._cell_columns(cell)
        if isinstance(metric, CurveMetric):
            columns["grid"] = grid_cell(self.grid.sigmas)
        own_readout = cell is not None and isinstance(cell.outlet, Tap) and not cell.outlet.readout.is_shipped
        return PlannedRow(columns, involves_user_code=own_readout or not is_shipped(metric))

    def _model_columns(self) -> Row:
        extractor = self.context.extractor
        return {
            "model": self.provenance.name,
            "dataset": self.context.samples.data.name,
            "subset_size": self.provenance.subset_size,
            "seed": self.context.seed,
            "step": self.provenance.step,
            "condition": extractor.conditions.name or _prompt_name(self.provenance),
            "precision": extractor.precision,
            "resolution": self.model.resolution and "x".join(map(str, self.model.resolution)),
            **self.extra_columns,
        }

    def _cell_columns(self, cell: Cell) -> Row:
        samples = self.context.samples
        columns: Row = {
            "sigma": cell.sigma,
            "input": cell.input,
            "probe_size": len(samples.train),
            "test_size": len(samples.test),
            "shots": samples.shots,
            "label_noise": samples.label_noise,
        }
        if isinstance(self.model, Denoiser) and cell.sigma is not None:
            columns["timestep"] = self.model.levels.timestep(cell.sigma)
        if isinstance(cell.outlet, Tap):
            columns["layer"] = cell.outlet.layer
            columns["readout"] = cell.outlet.readout.name
        return columns


def _prompt_name(provenance: Provenance) -> str | None:
    return None if provenance.prompt is None else f"prompt {provenance.prompt!r}"


def require_fitting_shapes(data: DataSplits, model: Encoder, name: str) -> None:
    if data.train.shape != model.shape:
        raise InputError(
            f"{data.name} has samples of shape {data.train.shape}, but {name} takes {model.shape}"
            + _advice_on_shapes(data.train.shape, model.shape)
        )


def _advice_on_shapes(of_data: tuple[int, ...], of_model: tuple[int, ...]) -> str:
    if of_data[:1] == of_model[:1]:
        return "; set resolution, to scale the data or to run the model at their size"
    if len(of_data) == len(of_model) == 3 and of_model[0] > 3:
        return "; if those are latents, give the model's vae, such as stabilityai/sd-vae-ft-mse"
    return ""


def needs_taps(metrics: Sequence[Metric]) -> bool:
    """Whether any of them reads a layer. A model with no layers can still serve the others."""
    cell_metrics = [cell_metric_of(metric) for metric in metrics]
    return any(isinstance(metric, CellMetric) and not metric.reads_posterior for metric in cell_metrics)


def needs_maps(metrics: Sequence[Metric]) -> bool:
    return any(isinstance(cell_metric_of(metric), MapMetric) for metric in metrics)
