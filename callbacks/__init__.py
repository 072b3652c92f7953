"""Lightning callbacks. They work in any module that has a `denoiser` attribute."""

from diffprobe.callbacks.checkpointing import SafeCheckpoint
from diffprobe.callbacks.evaluator import Evaluator
from diffprobe.callbacks.progress import TrainingProgress
from diffprobe.callbacks.requests import CSNR, GeneralizationScore, LinearProbe, SampleGrid

__all__ = [
    "CSNR",
    "Evaluator",
    "GeneralizationScore",
    "LinearProbe",
    "SafeCheckpoint",
    "SampleGrid",
    "TrainingProgress",
]
