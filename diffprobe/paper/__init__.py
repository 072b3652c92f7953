"""The paper's figures. Each is one module in `figures/`, built from the names that this package exports."""

from diffprobe.paper.checks import Claim, Finding
from diffprobe.paper.jobs import Run, Source
from diffprobe.paper.scale import Scale

__all__ = ["Claim", "Finding", "Run", "Scale", "Source"]
