"""What the metrics share that look at a model's own samples."""

from dataclasses import dataclass

from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.errors import InputError, require_count
from diffprobe.metrics.base import ModelMetric
from diffprobe.metrics.context import MetricContext
from diffprobe.runtime.generation import generate, sampling_levels


@dataclass
class OfSamples(ModelMetric):
    """Metrics that ask for the same number of `samples` get the very same ones, from Heun's sampler."""

    samples: int = 1000

    split = "generated"
    needs_denoiser = True
    needs_training_data = True

    def __post_init__(self) -> None:
        require_count(samples=self.samples)

    def sample_count(self) -> int:
        return self.samples

    def check(self, context: MetricContext) -> None:
        super().check(context)
        model = context.denoiser
        sampling_levels(model)
        if context.samples.data.of_denoiser.seen.shape != model.shape:
            raise InputError(f"{self.name} needs {model.provenance.name} at its own size; leave resolution out")

    def generated(self, context: MetricContext) -> Tensor:
        """(samples, ...) on the CPU. Collective."""
        extractor = context.extractor
        drawn_now = False

        def draw() -> Tensor:
            nonlocal drawn_now
            drawn_now = True
            return generate(extractor, self.samples)

        name = f"{self.samples} samples of seed {context.seed}"
        nothing = context.samples.train.take(slice(0))
        samples = context.remember(name, lambda: extractor.remembered(name, nothing, draw))
        if not drawn_now:
            extractor.advance(self.samples)
        return samples


def of_sampled_class(context: MetricContext, split: Split) -> Split:
    """Samples of one class are compared with that class."""
    label = context.extractor.conditions.only_class
    if label is not None and (split.targets == label).sum() > 1:
        return split.take(split.targets == label)
    return split
