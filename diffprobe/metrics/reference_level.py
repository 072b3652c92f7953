"""What the metrics share that compare the features at one level with those at another."""

from dataclasses import dataclass

from diffprobe.errors import InputError
from diffprobe.metrics.base import Cell, CellMetric
from diffprobe.metrics.context import MetricContext
from diffprobe.runtime.extraction import ForwardPass

DEFAULT_REFERENCE_SIGMA = 0.06
_FEWEST_SAMPLES = 4


@dataclass
class AgainstReference(CellMetric):
    """Its `score` gets the test features at the cell's level, then those at the reference level."""

    reference_sigma: float | None = None

    needs_denoiser = True
    reads = ("test",)
    revision = 2

    def can_choose(self, context: MetricContext) -> bool:
        return False

    def check(self, context: MetricContext) -> None:
        super().check(context)
        if len(context.samples.test) < _FEWEST_SAMPLES:
            raise InputError(f"{self.name} needs {_FEWEST_SAMPLES} or more test samples")

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        levels = context.denoiser.levels
        if self.reference_sigma is None:
            reference = levels.nearest(DEFAULT_REFERENCE_SIGMA)
        else:
            reference = levels.check(self.reference_sigma)
        return [ForwardPass(context.samples.test, sigma, cell.input == "noisy") for sigma in (cell.sigma, reference)]
