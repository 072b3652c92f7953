"""Further terms of the training loss, on the features of a hidden layer."""

from torch import Tensor, nn

from diffprobe.denoisers.loss import NoisyBatch
from diffprobe.encoders.readouts import ReadoutLike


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
