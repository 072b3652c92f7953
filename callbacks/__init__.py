"""Lightning callbacks. They work in any module that has a `denoiser` attribute."""

from diffprobe.callbacks.checkpointing import SafeCheckpoint
from diffprobe.callbacks.evaluator import Evaluator
from diffprobe.callbacks.progress import TrainingProgress
from diffprobe.callbacks.requests import CSNR, FeatureMaps, GeneralizationScore, LinearProbe, SampleGrid, SampleQuality

__all__ = [
    "CSNR",
    "Evaluator",
    "FeatureMaps",
    "GeneralizationScore",
    "LinearProbe",
    "SafeCheckpoint",
    "SampleGrid",
    "SampleQuality",
    "TrainingProgress",
]
