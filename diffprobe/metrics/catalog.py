"""The shipped metrics by name, and how a user's own join them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from diffprobe.errors import InputError, require_choice
from diffprobe.metrics.accuracy import EnsembleAccuracy, KnnAccuracy, PosteriorAccuracy, ProbeAccuracy
from diffprobe.metrics.base import CellMetric, CurveMetric, MapMetric, Metric, ModelMetric
from diffprobe.metrics.cka import CKA
from diffprobe.metrics.cknna import CKNNA
from diffprobe.metrics.csnr import CSNR
from diffprobe.metrics.generalization import GeneralizationScore
from diffprobe.metrics.icr import ICR
from diffprobe.metrics.sample_quality import FrechetDistance, KernelDistance
from diffprobe.metrics.seen_gap import SeenGap
from diffprobe.metrics.segmentation import SegmentationMIoU
from diffprobe.metrics.swd import SWD
from diffprobe.user_code import import_named

_SHIPPED: list[type[Metric]] = [
    ProbeAccuracy,
    KnnAccuracy,
    EnsembleAccuracy,
    PosteriorAccuracy,
    CSNR,
    SWD,
    CKA,
    ICR,
    GeneralizationScore,
    SeenGap,
    SegmentationMIoU,
    CKNNA,
    FrechetDistance,
    KernelDistance,
]
METRICS = {kind.name: kind for kind in _SHIPPED}
DEFAULT_METRIC = ProbeAccuracy.name

MetricLike = str | Metric | type[Metric]


def is_shipped(metric: Metric) -> bool:
    return type(metric) in _SHIPPED


def as_metric(given: MetricLike, options: Mapping[str, Any]) -> Metric:
    """From a shipped name, `module.Class`, a class or an object. A shipped name takes its settings from `options`."""
    if isinstance(given, str) and "." not in given:
        require_choice("metric", given, METRICS)
        kind = METRICS[given]
        return kind(**{name: options[name] for name in inspect.signature(kind).parameters if name in options})
    found = import_named(given) if isinstance(given, str) else given
    metric = found() if inspect.isclass(found) and issubclass(found, Metric) else found
    if not isinstance(metric, CellMetric | MapMetric | CurveMetric | ModelMetric):
        kinds = "CellMetric, MapMetric, CurveMetric or ModelMetric"
        raise InputError(f"{given!r} is no metric; subclass diffprobe.metrics.{kinds}")
    if not isinstance(getattr(metric, "name", None), str):
        raise InputError(f"the metric {type(metric).__name__} needs a `name` for its rows")
    if metric.name in METRICS and not is_shipped(metric):
        raise InputError(f"{metric.name!r} is the name of a shipped metric; give {type(metric).__name__} another")
    return metric


def distinct(metrics: Sequence[Metric]) -> list[Metric]:
    """Drops repeats, and refuses two different metrics whose rows would be the same rows."""
    kept: dict[str, Metric] = {}
    for metric in metrics:
        first = kept.setdefault(metric.setting(), metric)
        if type(first) is not type(metric) or _state(first) != _state(metric):
            raise InputError(f"two different metrics have the name {metric.name!r} and the same options; rename one")
    return list(kept.values())


def _state(metric: Metric) -> str:
    """Two networks of one build print alike, whatever their weights."""
    return repr({name: id(value) if isinstance(value, nn.Module) else value for name, value in vars(metric).items()})
