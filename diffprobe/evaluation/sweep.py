"""Denoiser x data x noise levels x layers x inputs -> rows of the results table."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from diffprobe.denoisers.sampling import schedule
from diffprobe.errors import InputError, require_choice
from diffprobe.evaluation.extraction import POSTERIOR, Arrays
from diffprobe.evaluation.generation import Copies, CopyFinder, generate
from diffprobe.evaluation.results import Row, score_columns
from diffprobe.evaluation.scoring import ENSEMBLE, GENERALIZATION, METRICS, Score, Votes, accuracy
from diffprobe.evaluation.setting import Setting
from diffprobe.metrics.uncertainty import proportion
from diffprobe.progress import progress_bar


class Cell(NamedTuple):
    """One number to compute. `layer` is None for a metric of the posterior."""

    metric: str
    sigma: float | None = None
    input: str | None = None
    layer: str | None = None


class Source(NamedTuple):
    """One pass over a split."""

    split: str
    sigma: float
    kind: str


class Sweep:
    """Checks everything when it is made; `run` does the work."""

    def __init__(self, setting: Setting) -> None:
        self.setting, options, denoiser = setting, setting.options, setting.denoiser
        self.sigmas = denoiser.levels.grid(options.sigmas, options.timesteps)
        for name in options.metrics:
            require_choice("metric", name, [*METRICS, ENSEMBLE, GENERALIZATION])
        kinds = {
            name: METRICS["probe_accuracy" if name == ENSEMBLE else name]
            for name in options.metrics
            if name != GENERALIZATION
        }
        wants_features = options.export or any(not metric.posterior for metric in kinds.values())
        self.layers = denoiser.resolve(options.layers) if wants_features else []
        self.cells: list[Cell] = []
        for name, metric in kinds.items():
            if metric.labelled:
                setting.require_labels(name)
            if "test" in metric.reads and len(setting.splits["test"]) < 2:
                raise InputError(f"{name} needs two or more test samples from {setting.data.name}")
            inputs = ["noisy"] if "views" in metric.reads else options.inputs
            layers = [None] if metric.posterior else self.layers
            self.cells += [
                Cell(name, sigma, kind, layer) for sigma in self.sigmas for kind in inputs for layer in layers
            ]
        for cell in self.cells:
            self._sources(cell)  # checks the reference level
        self.copies: Copies | None = None
        if GENERALIZATION in options.metrics:
            schedule(denoiser.levels, "heun")
            self.find_copies = CopyFinder(setting.extractor, setting.data, options.descriptor)
            self.cells.append(Cell(GENERALIZATION))

    def labels(self, cell: Cell) -> Row:
        """The columns that say which number a row holds."""
        denoiser = self.setting.denoiser
        origin = denoiser.provenance
        return {
            "model": origin.name,
            "dataset": self.setting.data.name,
            "subset_size": origin.subset_size,
            "seed": self.setting.seed,
            "step": origin.step,
            "timestep": cell.sigma and denoiser.levels.timestep(cell.sigma),
            **cell._asdict(),
        } | ({"sigma": None} if origin.name == "baseline/pixels" else {})

    def row(self, cell: Cell, score: Score) -> Row:
        return self.labels(cell) | score_columns(score.estimate, score.validation, score.c)

    def _sources(self, cell: Cell) -> list[Source]:
        if cell.metric not in METRICS or cell.sigma is None or cell.input is None:
            return []
        sources = []
        for read in METRICS[cell.metric].reads:
            if read == "views":
                sources += [Source(read, cell.sigma, f"view{i}") for i in range(self.setting.options.icr_views)]
            elif read == "reference":
                sources.append(Source("test", self.setting.reference_sigma, cell.input))
            else:
                sources.append(Source(read, cell.sigma, cell.input))
        return sources

    def run(self, done: Callable[[Row], bool] = lambda labels: False, shown: bool = True) -> Iterator[list[Row]]:
        """Yields the rows of one level at a time, leaving out the cells that are `done`."""
        setting = self.setting
        pending = [cell for cell in self.cells if not done(self.labels(cell))]
        ensembles = [cell for cell in self.cells if cell.metric == ENSEMBLE]  # never done: they depend on the grid
        members = {cell._replace(metric="probe_accuracy"): None for cell in ensembles}
        levels: dict[float | None, list[Cell]] = defaultdict(list)
        passes: dict[Source, dict[str, None]] = defaultdict(dict)
        for cell in dict.fromkeys(cell for cell in [*pending, *members] if cell.metric in METRICS):
            levels[cell.sigma].append(cell)
            for source in self._sources(cell):
                passes[source][cell.layer or POSTERIOR] = None
        generates = Cell(GENERALIZATION) in pending
        total = sum(len(setting.splits[source.split]) for source in passes) + generates * setting.options.samples

        with progress_bar(total, "sweep", "sample", shown=shown and setting.ranks.rank == 0) as bar:
            setting.extractor.advance = bar.update
            arrays: dict[Source, Arrays] = {}
            votes: dict[Cell, Votes | None] = {}
            for sigma in sorted(levels, key=lambda level: level or 0):
                cells = levels.pop(sigma)
                for source in dict.fromkeys(source for cell in cells for source in self._sources(cell)):
                    if source not in arrays:
                        split = setting.splits[source.split]
                        arrays[source] = setting.extractor.extract(split, *source[1:], list(passes[source]))
                if any(cell.metric == "csnr" for cell in cells):
                    _ = setting.bases  # all ranks build these together, so not inside one rank's job
                jobs = [partial(self._score, cell, arrays) for cell in cells]
                scores = dict(zip(cells, setting.ranks.share(jobs), strict=True))
                votes |= {cell: score.votes for cell, score in scores.items() if cell in members}
                later = {source for rest in levels.values() for cell in rest for source in self._sources(cell)}
                arrays = {source: arrays[source] for source in arrays.keys() & later}
                yield [self.row(cell, score) for cell, score in scores.items()]
            if ensembles:
                yield [self.row(cell, self._ensemble(cell, votes)) for cell in ensembles]
            if generates:
                self.copies = self.find_copies(generate(setting.extractor, setting.options.samples))
                estimate = proportion(~self.copies.copied)
                yield [self.row(Cell(GENERALIZATION), Score(estimate, estimate))]

    def _score(self, cell: Cell, arrays: dict[Source, Arrays]) -> Score:
        metric, device = METRICS[cell.metric], self.setting.ranks.device
        # A posterior can be far larger than the device's memory, so its metrics move it piece by piece.
        read = [arrays[source][cell.layer or POSTERIOR] for source in self._sources(cell)]
        with torch.autocast(device.type, enabled=False):
            return metric.score(self.setting, *(read if metric.posterior else [x.to(device) for x in read]))

    def _ensemble(self, cell: Cell, votes: dict[Cell, Votes | None]) -> Score:
        """The mean logits of the probes at the levels around the cell's."""
        width = self.setting.options.ensemble_width
        first = self.sigmas.index(cell.sigma or 0) - width // 2
        window = self.sigmas[max(first, 0) : first + width]
        near = (votes[cell._replace(metric="probe_accuracy", sigma=sigma)] for sigma in window)
        voters = [voter for voter in near if voter]
        test, held = (torch.stack([getattr(v, part) for v in voters]).mean(0) for part in ("test", "held_logits"))
        return accuracy(self.setting, Votes(test, voters[0].held, held))
