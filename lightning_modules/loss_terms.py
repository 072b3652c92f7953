"""Further terms of the training loss, on the features of a hidden layer."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from diffprobe.denoisers.loss import NoisyBatch
from diffprobe.encoders import Encoder, Recorder, Tap
from diffprobe.encoders.readouts import ReadoutLike
from diffprobe.errors import InputError


class LossTerm(nn.Module):
    """A term that is added to the denoising loss. A subclass implements `forward`.

    Its own weights, if it has any, are trained and stored with the network's.

    Args:
        layer: The layer that it reads.
        readout: How: mean, max, cls, none, or module.function.
        weight: Its factor in the loss.
    """

    def __init__(self, layer: str = "bottleneck", readout: str = "mean", weight: float = 1.0) -> None:
        super().__init__()
        self.layer = layer
        self.readout: ReadoutLike = readout
        self.weight = weight

    def forward(self, features: Tensor, batch: NoisyBatch) -> Tensor:
        """A scalar, from the layer's float32 features (B, ...) in the step's own forward pass on `batch`."""
        raise NotImplementedError


class LossTerms(nn.ModuleList):
    """A run's terms, each with the tap that it reads."""

    def __init__(self, terms: Iterable[LossTerm] | None = None) -> None:
        super().__init__(terms)
        self._tapped: list[tuple[LossTerm, Tap]] = []
        self._output_item = 0

    def find_taps(self, model: Encoder) -> None:
        self._tapped = []
        self._output_item = model.output_item
        for term in self:
            if not isinstance(term, LossTerm):
                raise InputError(f"a loss term must be a subclass of LossTerm, and {type(term).__name__} is not")
            taps = model.taps([term.layer], [term.readout])
            if len(taps) > 1:
                raise InputError(f"a loss term reads one layer, and {term.layer!r} names {len(taps)}")
            self._tapped.append((term, taps[0]))

    def added_to(
        self, loss: Callable[[nn.Module, NoisyBatch], Tensor], network: nn.Module, batch: NoisyBatch
    ) -> Tensor:
        """`loss(network, batch)` plus every term, from that one forward pass."""
        recorder = Recorder([tap for _, tap in self._tapped])
        with recorder.watching(network, self._output_item):
            total = loss(network, batch)
        for term, tap in self._tapped:
            total = total + term.weight * term(recorder.features[tap], batch)
        return total
