"""From a grid and metrics to the numbers to compute and the forward passes that they need. Nothing runs here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from diffprobe.encoders import Tap
from diffprobe.metrics import Cell, CellMetric, CurveMetric, Level, MapMetric, Metric, MetricContext, ModelMetric
from diffprobe.runtime.extraction import POSTERIOR, ForwardPass, Outlet


@dataclass(frozen=True)
class Grid:
    """Levels in ascending order (None alone, for a plain encoder), inputs, and taps in forward order.

    `maps` are the taps of those metrics that read whole feature maps.
    """

    sigmas: Sequence[float | None]
    inputs: Sequence[str]
    taps: Sequence[Tap]
    maps: Sequence[Tap] = ()

    def cells(self, metric: CellMetric | MapMetric) -> list[Cell]:
        if isinstance(metric, MapMetric):
            return [Cell(*place) for place in product(self.sigmas, self.inputs, self.maps)]
        inputs = self.inputs if metric.input is None else [metric.input]
        outlets: Sequence[Outlet] = [POSTERIOR] if metric.reads_posterior else self.taps
        return [Cell(sigma, kind, outlet) for sigma, kind, outlet in product(self.sigmas, inputs, outlets)]


@dataclass(frozen=True)
class Measurement:
    """One number: a metric at a cell, or for the whole model at none. Metrics of the same `setting` are the same."""

    metric: Metric = field(compare=False)
    setting: str
    cell: Cell | None

    @classmethod
    def of(cls, metric: Metric, cell: Cell | None = None) -> "Measurement":
        return cls(metric, metric.setting(), cell)


@dataclass(frozen=True)
class CellTask:
    """Score a cell from one outlet of each of the `passes`."""

    measurement: Measurement
    metric: CellMetric
    cell: Cell
    passes: list[ForwardPass]


@dataclass(frozen=True)
class MapTask:
    """Score all layers of a `level`, which gives the `results` and puts `sample_count` samples through the model."""

    metric: MapMetric
    level: Level
    results: list[Measurement]
    sample_count: int


@dataclass(frozen=True)
class Stage:
    """The work of one level: run the `new_passes`, do the `tasks`, then drop the passes that are `finished`."""

    new_passes: dict[ForwardPass, list[Outlet]]
    tasks: list[CellTask]
    finished: list[ForwardPass]


@dataclass(frozen=True)
class CurveTask:
    """Combine the scores of the `members` into the `results`. Both run along the levels."""

    metric: CurveMetric
    members: list[Measurement]
    results: list[Measurement]


@dataclass(frozen=True)
class Plan:
    """Everything that is left to do for one model, in order."""

    stages: list[Stage]
    map_tasks: list[MapTask]
    curves: list[CurveTask]
    model_metrics: list[ModelMetric]

    @property
    def sample_count(self) -> int:
        """How many samples go through the model, unless the cache has them."""
        extracted = sum(len(forward_pass.split) for stage in self.stages for forward_pass in stage.new_passes)
        streamed = sum(task.sample_count for task in self.map_tasks)
        return extracted + streamed + sum(metric.sample_count() for metric in self.model_metrics)


def cell_metric_of(metric: Metric) -> CellMetric | MapMetric | None:
    """The metric that says which cells there are and what they read. One of the whole model has none."""
    if isinstance(metric, CurveMetric):
        return metric.member
    return metric if isinstance(metric, CellMetric | MapMetric) else None


def measurements(metrics: Sequence[Metric], grid: Grid) -> list[Measurement]:
    found = []
    for metric in metrics:
        cell_metric = cell_metric_of(metric)
        if cell_metric is None:
            found.append(Measurement.of(metric))
        else:
            setting = metric.setting()
            found += [Measurement(metric, setting, cell) for cell in grid.cells(cell_metric)]
    return found


def make_plan(wanted: Sequence[Measurement], grid: Grid, context: MetricContext) -> Plan:
    """Each forward pass happens once, with every outlet that any cell reads from it."""
    curves = _curve_tasks(wanted, grid)
    members = [member for curve in curves for member in curve.members]
    needed = list(dict.fromkeys([*wanted, *members]))
    tasks = []
    for measurement in needed:
        metric = measurement.metric
        if isinstance(metric, CellMetric) and measurement.cell is not None:
            tasks.append(CellTask(measurement, metric, measurement.cell, metric.passes(context, measurement.cell)))
    model_metrics = [measurement.metric for measurement in wanted if isinstance(measurement.metric, ModelMetric)]
    return Plan(_stages(tasks, grid), _map_tasks(needed, context), curves, model_metrics)


def _map_tasks(needed: Sequence[Measurement], context: MetricContext) -> list[MapTask]:
    """One for each metric, level and input."""
    tasks: dict[object, MapTask] = {}
    for measurement in needed:
        metric = measurement.metric
        cell = measurement.cell
        if isinstance(metric, MapMetric) and cell is not None and isinstance(cell.outlet, Tap):
            key = (measurement.setting, cell.sigma, cell.input)
            if key not in tasks:
                tasks[key] = MapTask(metric, Level(cell.sigma, cell.input, []), [], metric.sample_count(context))
            tasks[key].level.taps.append(cell.outlet)
            tasks[key].results.append(measurement)
    return list(tasks.values())


def _curve_tasks(wanted: Sequence[Measurement], grid: Grid) -> list[CurveTask]:
    """A curve is computed whole, even if only one of its points is wanted."""
    curves: dict[Measurement, CurveTask] = {}
    for measurement in wanted:
        metric = measurement.metric
        if isinstance(metric, CurveMetric) and measurement.cell is not None:
            cells = [replace(measurement.cell, sigma=sigma) for sigma in grid.sigmas]
            members = [Measurement.of(metric.member, cell) for cell in cells]
            results = [Measurement.of(metric, cell) for cell in cells]
            curves.setdefault(results[0], CurveTask(metric, members, results))
    return list(curves.values())


def _stages(tasks: list[CellTask], grid: Grid) -> list[Stage]:
    """Level by level, so that memory holds one level's arrays, and those that a later level reads too."""
    tasks = sorted(tasks, key=lambda task: grid.sigmas.index(task.cell.sigma))
    outlets: dict[ForwardPass, list[Outlet]] = {}
    first_level: dict[ForwardPass, float | None] = {}
    last_level: dict[ForwardPass, float | None] = {}
    for task in tasks:
        for forward_pass in task.passes:
            first_level.setdefault(forward_pass, task.cell.sigma)
            last_level[forward_pass] = task.cell.sigma
            if task.cell.outlet not in outlets.setdefault(forward_pass, []):
                outlets[forward_pass].append(task.cell.outlet)
    stages = []
    for sigma in dict.fromkeys(task.cell.sigma for task in tasks):
        new_passes = {each: outlets[each] for each, level in first_level.items() if level == sigma}
        finished = [each for each, level in last_level.items() if level == sigma]
        stages.append(Stage(new_passes, [task for task in tasks if task.cell.sigma == sigma], finished))
    return stages
