"""Carries out a plan. All ranks call it together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from diffprobe.errors import InputError
from diffprobe.metrics import Estimate, Metric, MetricContext, Score
from diffprobe.metrics.catalog import is_shipped
from diffprobe.results.table import is_part
from diffprobe.runtime.extraction import ForwardPass, Outlet
from diffprobe.sweeps.plan import CellTask, CurveTask, MapTask, Measurement, Plan, Stage
from diffprobe.workarounds.torch_internals import without_tf32

Scores = dict[Measurement, Score]
Extracted = dict[ForwardPass, dict[Outlet, Tensor]]


def execute(plan: Plan, context: MetricContext) -> Iterator[Scores]:
    """Yields the scores of one level at a time, then those of each curve, then those of the whole model."""
    steps = _steps(plan, context)
    while True:
        with in_full_precision(context):  # it ends before the yield, so that the caller keeps its own settings
            scores = next(steps, None)
        if scores is None:
            return
        yield scores


def _steps(plan: Plan, context: MetricContext) -> Iterator[Scores]:
    members = {member for curve in plan.curves for member in curve.members}
    member_scores: Scores = {}
    extracted: Extracted = {}
    for stage in plan.stages:
        for forward_pass, outlets in stage.new_passes.items():
            extracted[forward_pass] = context.extractor.extract(forward_pass, outlets)
        scores = _score_stage(stage, extracted, context)
        for forward_pass in stage.finished:
            del extracted[forward_pass]
        member_scores |= {measurement: score for measurement, score in scores.items() if measurement in members}
        yield scores
    for task in plan.map_tasks:
        scores = _score_maps(task, context)
        member_scores |= {measurement: score for measurement, score in scores.items() if measurement in members}
        yield scores
    if plan.curves:
        yield _score_curves(plan.curves, member_scores, context)
    for metric in plan.model_metrics:
        yield {Measurement.of(metric): _checked(metric.score(context), metric)}


@contextmanager
def in_full_precision(context: MetricContext) -> Iterator[None]:
    """Whatever the caller's training loop has set."""
    with torch.autocast(context.device.type, enabled=False), without_tf32(context.device):
        yield


def _score_stage(stage: Stage, extracted: Extracted, context: MetricContext) -> Scores:
    for metric in {task.measurement.setting: task.metric for task in stage.tasks}.values():
        metric.prepare(context)
    jobs = [partial(_score_cell, task, extracted, context) for task in stage.tasks]
    scores = context.extractor.ranks.distribute(jobs)
    return {task.measurement: score for task, score in zip(stage.tasks, scores, strict=True)}


def _score_cell(task: CellTask, extracted: Extracted, context: MetricContext) -> Score:
    arrays = []
    for forward_pass in task.passes:
        array = extracted[forward_pass][task.cell.outlet]
        if task.metric.flattens:
            array = array.flatten(1)
        # A posterior can be far larger than the device's memory, so its metrics move it piece by piece.
        if not task.metric.reads_posterior:
            array = array.to(context.device)
        # Other metrics read the same array, and a user's may well normalise it in place.
        arrays.append(array if is_shipped(task.metric) else array.clone())
    return _checked(task.metric.score(context, *arrays), task.metric)


def _score_maps(task: MapTask, context: MetricContext) -> Scores:
    return _one_for_each(task.results, task.metric.score(context, task.level), task.metric, "layers")


def _score_curves(curves: list[CurveTask], member_scores: Scores, context: MetricContext) -> Scores:
    scores: Scores = {}
    for curve in curves:
        combined = curve.metric.combine(context, [member_scores[member] for member in curve.members])
        scores |= _one_for_each(curve.results, combined, curve.metric, "levels")
    return scores


def _one_for_each(results: list[Measurement], scores: list[Score], metric: Metric, what: str) -> Scores:
    if len(scores) != len(results):
        raise InputError(f"{metric.name} must return a Score for each of the {len(results)} {what}")
    return {measurement: _checked(score, metric) for measurement, score in zip(results, scores, strict=True)}


def _checked(score: Score, metric: Metric) -> Score:
    is_score = isinstance(score, Score) and isinstance(score.estimate, Estimate)
    if not is_score or not isinstance(score.validation, Estimate | None):
        raise InputError(f"the metric {metric.name} must return a Score of Estimates, such as Score(mean_of(values))")
    if not all(map(is_part, score.parts)):
        raise InputError(f"the parts of {metric.name} need names with a slash, such as iou/sky")
    return score
