"""The paper's figures. Each is one module in `figures/`; `catalog` says which functions it has."""

from diffprobe.paper.checks import Claim, Finding
from diffprobe.paper.jobs import Run, Source
from diffprobe.paper.scale import Scale

__all__ = ["Claim", "Finding", "Run", "Scale", "Source"]
