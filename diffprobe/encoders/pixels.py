"""The encoder that does nothing."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from diffprobe.encoders.base import Encoder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.provenance import Provenance
from diffprobe.encoders.readouts import READOUTS
from diffprobe.encoders.taps import Recorder, Tap

LARGEST_SIDE = 32


def rounded_to_bytes(images: Tensor) -> Tensor:
    """[-1, 1] -> uint8 of the same shape."""
    return images.add(1).mul_(127.5).round_().clamp_(0, 255).byte()


class Pixels(Encoder):
    """The sample as its own feature vector. Images above 32 x 32 are averaged down to that.

    As a feature map, it is each pixel's own colour.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape, Anatomy(["pixels"], {"pixels": Layout("BC")}))
        self.provenance = Provenance("baseline/pixels")
        self.recipe = "pixels"

    def map_taps(self, layers: Sequence[str]) -> list[Tap]:
        if len(self.shape) != 3:
            return super().map_taps(layers)
        return [Tap("colours", Layout("BCHW"), READOUTS["none"])]

    def observe(self, x: Tensor, recorder: Recorder) -> None:
        if x.ndim == 4:
            recorder.record("colours", x)
            x = F.adaptive_avg_pool2d(x, (min(x.shape[2], LARGEST_SIDE), min(x.shape[3], LARGEST_SIDE)))
        recorder.record("pixels", x.flatten(1))
