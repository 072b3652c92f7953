"""The best cell without the whole map: cells race on growing samples, and those that fall behind are dropped."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from diffprobe.datasets import Split
from diffprobe.datasets.probe_samples import ProbeSamples
from diffprobe.datasets.subsets import stratified_rows
from diffprobe.errors import InputError
from diffprobe.metrics import Cell, Estimate, Metric, MetricContext
from diffprobe.progress import progress_bar
from diffprobe.sweeps.executor import execute
from diffprobe.sweeps.job import SweepJob
from diffprobe.sweeps.plan import Measurement, make_plan

# An early round's probes learn from this share of the labels, but never from fewer than these.
_SHARES = (1 / 32, 1 / 8, 1 / 2)
_FEWEST_LABELS = 256
_FEWEST_LABELS_A_CLASS = 4
_FEWEST_CHOOSERS = 300
_STANDARD_ERRORS_BEHIND = 2.0
_FEWEST_LEVELS_KEPT = 2
_FEWEST_CELLS_KEPT = 8


@dataclass(frozen=True)
class Round:
    """The `scores` of the cells that ran, from `labels` training samples, and those cells that were `kept`."""

    labels: int
    scores: dict[Cell, Estimate]
    kept: list[Cell]


def race(job: SweepJob, metric: Metric) -> Iterator[Round]:
    """Each round in turn. The last keeps one cell. No sample of the reported value is seen. Collective."""
    alive = [measurement.cell for measurement in job.planned if measurement.cell is not None]
    contexts = _contexts(job.context) if metric.is_probe else [job.context]
    for context in contexts:
        scores = _score(job, metric, alive, context)
        alive = survivors(scores, metric.lower_is_better)
        if context is contexts[-1]:
            alive = alive[:1]
        yield Round(len(context.samples.train), scores, alive)
        if len(alive) == 1:
            return


def survivors(scores: dict[Cell, Estimate], lower_is_better: bool) -> list[Cell]:
    """Best first: the cells that the leader does not clearly beat.

    Each level costs a pass, and each cell a probe. So at most half of the levels and a quarter of the cells go on.
    """
    ranked = sorted(scores, key=lambda cell: scores[cell].value, reverse=not lower_is_better)
    levels = list(dict.fromkeys((cell.sigma, cell.input) for cell in ranked))
    best_levels = levels[: max(_FEWEST_LEVELS_KEPT, math.ceil(len(levels) / 2))]
    leader = scores[ranked[0]]
    close = [
        cell for cell in ranked if (cell.sigma, cell.input) in best_levels and not _is_behind(scores[cell], leader)
    ]
    return close[: max(_FEWEST_CELLS_KEPT, len(ranked) // 4)]


def label_counts(labels: int, classes: int) -> list[int]:
    """How many each round learns from. Close cells can change places as labels are added, so the last has them all.

    A round on more than half of them would save too little to be worth a wrong drop.
    """
    fewest = max(_FEWEST_LABELS, _FEWEST_LABELS_A_CLASS * classes)
    early = {max(fewest, int(share * labels)) for share in _SHARES}
    return [*sorted(count for count in early if count <= labels / 2), labels]


def _is_behind(own: Estimate, leader: Estimate) -> bool:
    error = (leader.replicates - own.replicates).std(ddof=1)
    return abs(leader.value - own.value) > _STANDARD_ERRORS_BEHIND * error


def _score(job: SweepJob, metric: Metric, cells: Sequence[Cell], context: MetricContext) -> dict[Cell, Estimate]:
    """In a round's own context, the samples that choose stand in for the test split."""
    wanted = {Measurement.of(metric, cell): cell for cell in cells}
    plan = make_plan(list(wanted), job.grid, context)
    extractor = context.extractor
    found = {}
    with progress_bar(plan.sample_count, "search", "sample", shown=extractor.ranks.is_writer) as bar:
        extractor.advance = bar.update
        for scores in execute(plan, context):
            for measurement, score in scores.items():
                estimate = score.validation if context is job.context else score.estimate
                if estimate is None:
                    raise InputError(f"{metric.name} gives no `validation`, so it cannot choose a cell; use sweep")
                found[wanted[measurement]] = estimate
    return found


def _contexts(whole: MetricContext) -> list[MetricContext]:
    """One for each round. Every round's samples lie within the next one's."""
    train, choosing = _train_and_choosers(whole)
    samples = whole.samples
    sizes = label_counts(len(train), len(samples.data.classes))
    contexts = []
    for size in sizes:
        is_first_of_many = size == sizes[0] and len(sizes) > len(_SHARES)
        count = max(_FEWEST_CHOOSERS, len(choosing) // 2) if is_first_of_many else len(choosing)
        data = replace(samples.data, train=_part(train, size), test=_part(choosing, count), validation=None)
        contexts.append(MetricContext(ProbeSamples(data, whole.seed, label_noise=samples.label_noise), whole.extractor))
    return contexts


def _train_and_choosers(context: MetricContext) -> tuple[Split, Split]:
    samples = context.samples
    choosers = context.choosers
    assert choosers is not None
    if choosers.aside is not None:
        return samples.train.take(~choosers.aside.in_train), choosers.aside.split
    assert choosers.in_test is not None
    return samples.train, samples.test.take(choosers.in_test)


def _part(split: Split, size: int) -> Split:
    return split.take(stratified_rows(split.targets, size, every_class=True))
