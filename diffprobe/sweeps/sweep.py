"""A model and its baselines on one data set, under one protocol."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from diffprobe.datasets import DataSplits, Split
from diffprobe.datasets.opening import fitted_to
from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.datasets.resizing import Resolution
from diffprobe.datasets.training_data import seen_by
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Tap
from diffprobe.errors import InputError
from diffprobe.files import digest
from diffprobe.metrics import Cell, Metric, MetricContext
from diffprobe.metrics.catalog import distinct
from diffprobe.results.table import Row
from diffprobe.runtime.cache import FeatureCache
from diffprobe.runtime.conditions import ConditionLike, conditions_for
from diffprobe.runtime.conventions import require_right_convention
from diffprobe.runtime.extraction import Extractor
from diffprobe.runtime.latents import LatentStore
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.baselines import Baseline, baseline_grid, baseline_metrics, open_baseline
from diffprobe.sweeps.closed_forms import closed_form_rows
from diffprobe.sweeps.job import IsDone, PlannedRow, Progress, SweepJob, needs_maps, needs_taps
from diffprobe.sweeps.options import SweepOptions
from diffprobe.sweeps.plan import Grid


class Sweep:
    """It checks everything when it is made; `run` does the work.

    `first_name` is that of the table's first model. The untrained twin of any other is named after it. A
    `resolution` is that of the data, if the user asked for it. All networks then run at it.

    Attributes:
        main: The model's own job.
        jobs: That job, then one for each baseline.
    """

    def __init__(
        self,
        model: Encoder,
        data: DataSplits,
        options: SweepOptions,
        ranks: Ranks,
        cache: FeatureCache | None = None,
        latent_store: LatentStore | None = None,
        first_name: str | None = None,
        resolution: Resolution = None,
        extractor_kind: type[Extractor] = Extractor,
    ) -> None:
        model = fitted_to(data.train.shape, model, resolution)
        self.options = options
        self.ranks = ranks
        self.cache = cache
        self._extractor_kind = extractor_kind
        self.latent_store = latent_store or LatentStore(cache)
        self.is_first_model = first_name in (None, model.provenance.name)
        self.seed = (model.provenance.seed or 0) if options.seed is None else options.seed
        self.samples = ProbeSamples(
            data, self.seed, options.probe_size, options.test_size, options.shots, options.label_noise
        )
        metrics = options.metric_objects()
        grid = self._grid(model, metrics)
        context = self._context(model, options.condition, seen_by(model, data))
        self._baselines = [open_baseline(given, context, resolution) for given in options.baselines]
        self._make_jobs(SweepJob(context, grid, metrics, model.provenance))

    def _make_jobs(self, main: SweepJob) -> None:
        self.main = main
        self.jobs = [main]
        self._given = [main]
        self._closed_forms: list[Row] = []
        for baseline in self._baselines:
            self._add_baseline(baseline)

    def narrowed_to(self, cell: Cell, metrics: Sequence[Metric], extra_columns: Row) -> "Sweep":
        """The same sweep at one of its cells. The model keeps its extractor."""
        assert isinstance(cell.outlet, Tap)
        main = self.main
        grid = Grid([cell.sigma], [cell.input], [cell.outlet], [cell.outlet])
        narrow = copy.copy(self)
        narrow._make_jobs(SweepJob(main.context, grid, distinct(metrics), main.provenance, extra_columns))
        return narrow

    def _grid(self, model: Encoder, metrics: Sequence[Metric]) -> Grid:
        options = self.options
        taps = model.taps(options.layers, options.readout_objects()) if options.export or needs_taps(metrics) else []
        maps = model.map_taps(options.layers) if needs_maps(metrics) else []
        if isinstance(model, Denoiser):
            return Grid(model.levels.grid(options.sigmas, options.timesteps), options.inputs, taps, maps)
        if options.sigmas is not None or options.timesteps is not None or "noisy" in options.inputs:
            raise InputError(
                f"{model.provenance.name} is no denoiser, so it takes no noise levels and no noisy input; "
                "beside a denoiser, give it as a baseline"
            )
        return Grid([None], options.inputs, taps, maps)

    def _context(self, model: Encoder, condition: ConditionLike, seen: Split | None) -> MetricContext:
        options = self.options
        conditions = conditions_for(model, condition, self.samples.data)
        extractor = self._extractor_kind(
            model,
            self.ranks,
            self.seed,
            options.precision,
            options.batch_size,
            conditions,
            self.cache,
            self.latent_store,
        )
        return MetricContext(self.samples, extractor, seen)

    def _add_baseline(self, baseline: Baseline) -> None:
        encoder = baseline.encoder
        metrics = baseline_metrics(encoder, self.main.metrics)
        grid = baseline_grid(encoder, self.main.grid, metrics)
        is_conditional = isinstance(encoder, Denoiser) and encoder.condition_spec is not None
        # A baseline that has seen nothing chooses on the same samples as the model.
        seen = self.main.context.seen if baseline.weights is None else None
        context = self._context(encoder, self.options.condition if is_conditional else None, seen)
        provenance = baseline.provenance
        if baseline.is_twin and not self.is_first_model:
            provenance = replace(provenance, name=f"{provenance.name} {self.main.provenance.name}")
        try:
            job = SweepJob(context, grid, metrics, provenance, {"weights": baseline.weights})
        except InputError as error:
            raise InputError(f"for {provenance.name}: {error}") from error
        self.jobs.append(job)
        if baseline.weights is not None:
            self._given.append(job)
        if baseline.mixture is not None:
            self._closed_forms += closed_form_rows(job, baseline.mixture)

    def check_conventions(self) -> None:
        """Raises if one of the user's models is called in another way than it was trained. Collective."""
        if self.options.check_convention:
            for job in self._given:
                require_right_convention(job.context.extractor, self.samples.train)
                job.context.extractor.release()

    @property
    def label(self) -> str:
        """The model and its step."""
        own = self.main.provenance
        return own.name if own.step is None else f"{own.name} at step {own.step}"

    @property
    def precision(self) -> str:
        return self.main.context.extractor.precision

    def planned_rows(self) -> list[Row]:
        """The identity of every row that it has, in order."""
        return [planned.columns for job in self.jobs for planned in job.planned.values()] + self._closed_forms

    def run(self, is_done: IsDone = lambda row: False, show_progress: bool = True) -> Iterator[Progress]:
        """Yields the rows of one level of one job at a time. Each job asks `is_done` when its turn comes."""
        for job in self.jobs:
            yield from job.run(is_done, show_progress)
        rows = [row for row in self._closed_forms if not is_done(PlannedRow(row))]
        if rows:
            yield Progress(rows)

    @property
    def forward_passes(self) -> int:
        return sum(job.context.extractor.forward_passes for job in self.jobs)

    def fingerprints(self, other_sigmas: Sequence[float]) -> dict[str, str]:
        """What else a folder's rows depend on, by name. Unlike the protocol, it grows with the rows."""
        found: dict[str, str] = {}
        for job in self.jobs:
            # The user's baselines stay the same from step to step. The model and its twin do not.
            when = "" if job in self._given[1:] else f" ({self.label})"
            found |= {part + when: value for part, value in job.behaviour(other_sigmas).items()}
        data = self.samples.data
        found[f"the validation split {data.train.shape}"] = data.validation.identity if data.validation else "none"
        if any(metric.needs_training_data for metric in self.main.metrics):
            found[f"the training data of {self.main.provenance.name}"] = data.seen.fingerprint
        return found

    @cached_property
    def protocol(self) -> dict[str, Any]:
        """What all rows of a sweep's folder share. Folders store it, and their default names are made from it."""
        extractor = self.main.context.extractor
        samples = self.samples
        splits = [samples.train, samples.test, samples.unlabelled(self.options.icr_size)]
        return self.options.protocol() | {
            "model": self.main.provenance.name,
            "weights": extractor.fingerprint,
            "dataset": samples.data.name,
            "shape": list(extractor.encoder.shape),
            "probe_size": len(samples.train),
            "test_size": len(samples.test),
            "data": digest([split.identity for split in splits]),
            "seed": self.seed,
            "precision": extractor.precision,
        }
