"""Each metric is a function on tensors, and one object that says everything else about it.

The torchmetrics versions are in `diffprobe.metrics.streaming`, because importing torchmetrics takes seconds.
"""

from diffprobe.metrics.accuracy import EnsembleAccuracy, KnnAccuracy, PosteriorAccuracy, ProbeAccuracy
from diffprobe.metrics.base import Cell, CellMetric, CurveMetric, Metric, ModelMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.csnr import CSNR
from diffprobe.metrics.distances import CKA, SWD
from diffprobe.metrics.generalization import GeneralizationScore
from diffprobe.metrics.icr import ICR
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
    "Score",
    "jackknife",
    "mean_of",
    "proportion",
]
