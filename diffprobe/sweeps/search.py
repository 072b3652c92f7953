"""A search from end to end: the race, the winner on everything, and its probe."""

import copy
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from diffprobe.encoders import Encoder, Tap
from diffprobe.errors import InputError
from diffprobe.files import digest
from diffprobe.loading.options import LoadOptions
from diffprobe.metrics import Cell, CurveMetric, Metric, ProbeAccuracy
from diffprobe.metrics.probing import Training
from diffprobe.results.csv_files import write_csv
from diffprobe.results.summary import reported_row
from diffprobe.results.table import SEARCHED, Row, is_reference, select
from diffprobe.runtime.extraction import ForwardPass
from diffprobe.runtime.growing import GrowingExtractor
from diffprobe.sweeps.executor import in_full_precision
from diffprobe.sweeps.folder import check_folder, run_in_folder, run_in_memory
from diffprobe.sweeps.job import needs_maps, needs_taps
from diffprobe.sweeps.lineup import Lineup, ModelLike
from diffprobe.sweeps.planner import Planner
from diffprobe.sweeps.race import Round, race
from diffprobe.sweeps.saved_probe import RECORD, Probe, ProbeRecord, read_record, weights_of


class Search:
    """It checks everything when it is made; `run` does the work. Both are collective.

    Attributes:
        sweep: The whole map, which is planned and never run.
        table: The winner's rows, once it has run.
    """

    def __init__(self, given: ModelLike, load_options: LoadOptions, planner: Planner, folder: Path | None) -> None:
        if isinstance(given, list | tuple):
            raise InputError("search takes one model")
        self.metric = _only_metric(planner)
        self._given = given
        self._load_options = load_options
        self._planner = planner
        self._folder = folder
        (model,) = Lineup(given, load_options)
        self.sweep = replace(planner, extractor_kind=GrowingExtractor).plan(model)
        self.table = pd.DataFrame()
        self._context = self.sweep.main.context
        assert isinstance(self._context.extractor, GrowingExtractor)
        self._extractor = self._context.extractor
        if not self.metric.can_choose(self._context):
            raise InputError(
                f"{self.metric.name} cannot choose a cell on {self.sweep.samples.data.name}; search needs a metric "
                "that can, and a validation split or 12 or more test samples"
            )
        if folder is not None:
            planner.ranks.on_writer(lambda: self._require_own_folder(folder))

    def _asked(self) -> str:
        job = self.sweep.main
        cells = [
            [row.columns.get(name) for name in ("sigma", "input", "layer", "readout")] for row in job.planned.values()
        ]
        return digest(self.sweep.protocol, self.metric.setting(), self._extractor.conditions.name, cells)

    def _require_own_folder(self, folder: Path) -> None:
        check_folder(folder, self.sweep)
        if (folder / RECORD).exists() and read_record(folder).asked != self._asked():
            raise InputError(f"{folder} holds the probe of another search; choose another folder")

    @torch.no_grad()
    def run(self, on_round: Callable[[Round], None] = lambda finished: None) -> Probe:
        rounds = self._race(on_round)
        (winner,) = rounds[-1].kept
        inputs = self.sweep.main.grid.inputs
        if winner.input not in inputs:  # a metric such as ICR always looks at noisy input, but the probe need not
            winner = replace(winner, input=inputs[0])
        self._measure(winner)
        model = self.sweep.main.model
        if isinstance(self._given, Encoder):  # its owner may train it on
            model = copy.deepcopy(model)
        probe = Probe(self._record(winner), self._tensors(winner), model, _tap(winner).readout, self.sweep.ranks)
        self._extractor.release()
        if (folder := self._folder) is not None and self.sweep.ranks.is_writer:
            write_csv(folder / "race.csv", pd.DataFrame(_race_rows(rounds)))
            probe.save(folder)
        return probe

    def _race(self, on_round: Callable[[Round], None]) -> list[Round]:
        grid = self.sweep.main.grid
        for sigma in grid.sigmas:
            for kind in grid.inputs:
                for forward_pass in self._whole_passes(sigma, kind):
                    self._extractor.recall(forward_pass, grid.taps)
        rounds = []
        for finished in race(self.sweep.main, self.metric):
            for cell in finished.scores.keys() - set(finished.kept):
                self._extractor.forget(cell.sigma, cell.input, cell.outlet)
            rounds.append(finished)
            on_round(finished)
        return rounds

    def _whole_passes(self, sigma: float | None, kind: str) -> list[ForwardPass]:
        """Those that a sweep's probes make at a level."""
        if not self._has_probe:
            return []
        return ProbeAccuracy().passes(self._context, Cell(sigma, kind, self.sweep.main.grid.taps[0]))

    @property
    def _has_probe(self) -> bool:
        """Whether there are classes, and a vector of features to learn them from."""
        return bool(self.sweep.samples.data.classes) and needs_taps([self.metric]) and len(self.sweep.samples.test) > 1

    def _measure(self, winner: Cell) -> None:
        """The accuracy of the probe that is saved stands beside any other metric."""
        metrics = [self.metric, ProbeAccuracy()] if self._has_probe else [self.metric]
        final = self.sweep.narrowed_to(winner, metrics, {SEARCHED: len(self.sweep.main.planned)})
        if self._folder is None:
            self.table = run_in_memory([final])
        else:
            self.table = run_in_folder([final], self._folder, self.sweep.ranks)
        for forward_pass in self._whole_passes(winner.sigma, winner.input):
            self._extractor.share(forward_pass, winner.outlet)

    def _tensors(self, winner: Cell) -> dict[str, Tensor]:
        tensors = {}
        if self.sweep.options.condition is not None:
            condition = self._extractor.conditions.of_generated(torch.zeros(1, dtype=torch.long))
            assert condition is not None
            tensors["condition"] = condition.cpu()
        if not self._has_probe:
            return tensors
        forward_pass = ForwardPass(self.sweep.samples.train, winner.sigma, winner.input == "noisy")
        features = self._extractor.extract(forward_pass, [winner.outlet])[winner.outlet].flatten(1)
        return tensors | self.sweep.ranks.on_writer(lambda: self._fit(features.to(self._context.device)))

    def _fit(self, features: Tensor) -> dict[str, Tensor]:
        """The same probe as the table's, with its classes in the data's order."""
        with in_full_precision(self._context):
            linear = ProbeAccuracy().fit(self._context, Training.of(self._context, features)).linear
        assert linear is not None
        order = self.sweep.samples.classes.argsort()
        return {"centre": linear.centre.cpu(), "weight": linear.weight.cpu()[order], "bias": linear.bias.cpu()[order]}

    def _found(self) -> dict[str, Any]:
        row = reported_row(select(self.table[~is_reference(self.table)], metric=self.metric.name))
        assert row is not None
        estimate = {name: float(row[name]) for name in ("value", "ci_low", "ci_high")}
        return {"metric": self.metric.name, "n": int(row["n"])} | estimate

    def _record(self, winner: Cell) -> ProbeRecord:
        samples = self.sweep.samples
        model = self.sweep.main.model
        load_options = asdict(replace(self._load_options, vae=_location(self._load_options.vae)))
        del load_options["network"]
        labels = sorted(samples.classes.tolist()) if self._has_probe else []
        return ProbeRecord(
            model=None if isinstance(self._given, Encoder) else _location(self._given),
            load_options=load_options,
            weights=weights_of(model),
            shape=list(model.shape),
            resolution=self._planner.resolution,
            value_range=(self._planner.data_args or {}).get("value_range") or _own_value_range(samples.data.spec),
            sigma=winner.sigma,
            input=winner.input,
            layer=_tap(winner).layer,
            readout=_tap(winner).readout.name,
            seed=self.sweep.seed,
            precision=self._extractor.precision,
            classes=[samples.data.classes[label] for label in labels],
            found=self._found(),
            asked=self._asked(),
        )


def _only_metric(planner: Planner) -> Metric:
    metrics = planner.options.metric_objects()
    if len(metrics) != 1:
        raise InputError("search chooses by one metric; give that one alone")
    if not (needs_taps(metrics) or needs_maps(metrics)):
        raise InputError(f"{metrics[0].name} reads no layer, so there is no cell to search for; use sweep")
    if isinstance(metrics[0], CurveMetric):
        raise InputError(f"{metrics[0].name} draws on several levels, and search saves one; use sweep")
    if isinstance(planner.options.condition, str):
        raise InputError("new images have no labels to condition on; give search one class, or no condition")
    return metrics[0]


def _tap(cell: Cell) -> Tap:
    assert isinstance(cell.outlet, Tap)
    return cell.outlet


def _location(model: str | Path | None) -> str | None:
    """What opens it again, from any working folder."""
    if model is None:
        return None
    path = Path(model).expanduser()
    return str(path.absolute()) if path.exists() else str(model)


def _own_value_range(spec: dict[str, Any] | None) -> list[float] | None:
    """That of a run's own data."""
    return spec["arguments"].get("value_range") if spec else None


def _race_rows(rounds: list[Round]) -> list[Row]:
    rows = []
    for number, each in enumerate(rounds, start=1):
        for cell, estimate in each.scores.items():
            place = {
                "sigma": cell.sigma,
                "input": cell.input,
                "layer": _tap(cell).layer,
                "readout": _tap(cell).readout.name,
            }
            found = {"validation": estimate.value, "validation_n": estimate.count, "kept": cell in each.kept}
            rows.append({"round": number, "probe_size": each.labels} | place | found)
    return rows
