"""How near a model's samples are to its training data, in a pretrained network's features."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from diffprobe.datasets import Split
from diffprobe.datasets.splits import whole_split
from diffprobe.encoders.pixels import rounded_to_bytes
from diffprobe.errors import InputError, require_count
from diffprobe.metrics.base import Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.distances import frechet_distance, kernel_distance
from diffprobe.metrics.generated import OfSamples, of_sampled_class
from diffprobe.metrics.reference_network import DEFAULT_ENCODER, EncoderLike, ReferenceNetwork, encoder_name
from diffprobe.metrics.uncertainty import Estimate

_FEWEST_SAMPLES = 4


@dataclass
class _SampleDistance(OfSamples):
    """A distance between generated and training images, in an encoder's features.

    Args:
        samples: How many are generated.
        encoder: Its class token is taken if it has one, and else the mean over its last layer's positions.
        real_samples: The most training images to compare with. By default as many as are generated.
    """

    encoder: EncoderLike = DEFAULT_ENCODER
    real_samples: int | None = None

    lower_is_better = True

    def __post_init__(self) -> None:
        require_count(samples=self.samples, real_samples=self.real_samples)

    @abstractmethod
    def distance(self, generated: Tensor, real: Tensor) -> Estimate:
        """Of features (N, D) and (M, D)."""

    def options(self) -> dict[str, float | str | None]:
        return {"samples": self.samples, "encoder": encoder_name(self.encoder), "real_samples": self.real_samples}

    def columns(self, context: MetricContext) -> dict[str, str | int]:
        return {
            "label": f"{self.label}, {self.samples:,} samples",
            "real_samples": len(self._real(context)),
            "encoder_weights": ReferenceNetwork.of(self.encoder, context).weights,
        }

    def check(self, context: MetricContext) -> None:
        super().check(context)
        if min(self.samples, len(self._real(context))) < _FEWEST_SAMPLES:
            raise InputError(f"{self.name} needs {_FEWEST_SAMPLES} or more samples, both generated and real")
        ReferenceNetwork.of(self.encoder, context)

    def score(self, context: MetricContext) -> Score:
        network = ReferenceNetwork.of(self.encoder, context)
        real = network.features(self._real(context), class_token=True)
        samples = self.generated(context)
        describe = partial(network.features, _as_saved(samples), class_token=True, keep=False)
        generated = context.remember(("features of samples", self.samples, self.encoder), describe)
        measure = partial(self.distance, generated.to(context.device), real.to(context.device))
        estimate = context.extractor.ranks.on_writer(measure)
        note = f"{len(generated):,} generated against {len(real):,} training samples, by {network.name}"
        return Score(estimate, validation=estimate, note=note)

    def _real(self, context: MetricContext) -> Split:
        """A run on a subset is compared with the whole training split, so that copying the subset earns nothing."""
        data = context.samples.data.of_denoiser
        training = of_sampled_class(context, max(data.seen, data.train, key=len))
        return data.limited(training, min(len(training), self.real_samples or self.samples), "real_samples")


def _as_saved(samples: Tensor) -> Split:
    """Images are rounded to bytes, as real ones are."""
    if samples.ndim == 4:
        samples = rounded_to_bytes(samples)
    return whole_split("generated", samples)


class FrechetDistance(_SampleDistance):
    """FID with `inception` as the encoder, and FD-DINOv2 with a DINOv2. It falls as the sample count grows."""

    name = "frechet_distance"
    label = "Fréchet distance"

    def distance(self, generated: Tensor, real: Tensor) -> Estimate:
        return frechet_distance(generated, real)


class KernelDistance(_SampleDistance):
    """KID with `inception` as the encoder. It does not drift with the sample count, so it suits few samples."""

    name = "kernel_distance"
    label = "Kernel distance"

    def distance(self, generated: Tensor, real: Tensor) -> Estimate:
        return kernel_distance(generated, real)
