"""Lightning callbacks. They work in any module that has a `denoiser` attribute."""

from diffprobe.callbacks.checkpointing import SafeCheckpoint
from diffprobe.callbacks.generation import GeneralizationScore, SampleGrid
from diffprobe.callbacks.probes import CSNR, LinearProbe
from diffprobe.callbacks.progress import TrainingProgress

__all__ = ["CSNR", "GeneralizationScore", "LinearProbe", "SafeCheckpoint", "SampleGrid", "TrainingProgress"]
