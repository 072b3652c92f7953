"""The Inception network of the usual FID, as an encoder."""

from torch import Tensor, nn

from diffprobe.encoders.base import Encoder
from diffprobe.encoders.discovery import Anatomy
from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.pixels import rounded_to_bytes
from diffprobe.encoders.provenance import Provenance
from diffprobe.encoders.taps import Recorder


class Inception(Encoder):
    """`network` is torch-fidelity's. It takes bytes of any size, and scales them as TensorFlow did."""

    scales_its_input = True

    def __init__(self, network: nn.Module) -> None:
        super().__init__((3, 299, 299), Anatomy(["pool"], {"pool": Layout("BC")}))
        self.network = network
        self.provenance = Provenance("inception")
        self.recipe = "inception"

    def observe(self, x: Tensor, recorder: Recorder) -> None:
        (pooled,) = self.network(rounded_to_bytes(x.expand(-1, 3, -1, -1)))
        recorder.record("pool", pooled)
