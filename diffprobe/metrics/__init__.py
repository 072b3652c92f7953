"""Each metric is a function on tensors, and one object that says everything else about it.

The torchmetrics versions are in `diffprobe.metrics.streaming`, because importing torchmetrics takes seconds.
"""

from diffprobe.metrics.accuracy import EnsembleAccuracy, KnnAccuracy, PosteriorAccuracy, ProbeAccuracy
from diffprobe.metrics.base import Cell, CellMetric, CurveMetric, Level, MapMetric, Metric, ModelMetric, Score
from diffprobe.metrics.cka import CKA
from diffprobe.metrics.cknna import CKNNA
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.csnr import CSNR
from diffprobe.metrics.generalization import GeneralizationScore
from diffprobe.metrics.icr import ICR
from diffprobe.metrics.pictures import PictureGrid
from diffprobe.metrics.probing import ProbeMetric
from diffprobe.metrics.sample_quality import FrechetDistance, KernelDistance
from diffprobe.metrics.seen_gap import SeenGap
from diffprobe.metrics.segmentation import SegmentationMIoU
from diffprobe.metrics.swd import SWD
from diffprobe.metrics.uncertainty import Estimate, jackknife, mean_of, proportion

__all__ = [
    "CKA",
    "CKNNA",
    "CSNR",
    "ICR",
    "SWD",
    "Cell",
    "CellMetric",
    "CurveMetric",
    "EnsembleAccuracy",
    "Estimate",
    "FrechetDistance",
    "GeneralizationScore",
    "KernelDistance",
    "KnnAccuracy",
    "Level",
    "MapMetric",
    "Metric",
    "MetricContext",
    "ModelMetric",
    "PictureGrid",
    "PosteriorAccuracy",
    "ProbeAccuracy",
    "ProbeMetric",
    "Score",
    "SeenGap",
    "SegmentationMIoU",
    "jackknife",
    "mean_of",
    "proportion",
]
