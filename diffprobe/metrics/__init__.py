"""Each metric is a function on tensors, and one object that says everything else about it.

The torchmetrics versions are in `diffprobe.metrics.streaming`, because importing torchmetrics takes seconds.
"""

from diffprobe.metrics.accuracy import EnsembleAccuracy, KnnAccuracy, PosteriorAccuracy, ProbeAccuracy
from diffprobe.metrics.base import Cell, CellMetric, CurveMetric, Metric, ModelMetric, Score
from diffprobe.metrics.cka import CKA
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.csnr import CSNR
from diffprobe.metrics.generalization import GeneralizationScore
from diffprobe.metrics.icr import ICR
from diffprobe.metrics.probing import ProbeMetric
from diffprobe.metrics.seen_gap import SeenGap
from diffprobe.metrics.swd import SWD
from diffprobe.metrics.uncertainty import Estimate, jackknife, mean_of, proportion

__all__ = [
    "CKA",
    "CSNR",
    "ICR",
    "SWD",
    "Cell",
    "CellMetric",
    "CurveMetric",
    "EnsembleAccuracy",
    "Estimate",
    "GeneralizationScore",
    "KnnAccuracy",
    "Metric",
    "MetricContext",
    "ModelMetric",
    "PosteriorAccuracy",
    "ProbeAccuracy",
    "ProbeMetric",
    "Score",
    "SeenGap",
    "jackknife",
    "mean_of",
    "proportion",
]
