"""Any module as an encoder."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from diffprobe.encoders.base import Encoder
from diffprobe.encoders.discovery import Anatomy, discover
from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.provenance import Provenance
from diffprobe.encoders.taps import Recorder
from diffprobe.errors import checks_keywords
from diffprobe.workarounds.wrappers import unwrapped


class NetworkEncoder(Encoder):
    """A module that is called as `network(x)`."""

    def __init__(self, network: nn.Module, shape: Sequence[int], anatomy: Anatomy) -> None:
        super().__init__(shape, anatomy)
        self.network = network

    def observe(self, x: Tensor, recorder: Recorder) -> None:
        with recorder.watching(self.network):
            self.network(x)

    @property
    def tolerates_bf16(self) -> bool:
        return convolves(self.network)


def convolves(network: nn.Module) -> bool:
    return any(isinstance(module, nn.Conv2d) for module in network.modules())


@checks_keywords
def wrap_encoder(
    network: nn.Module,
    shape: Sequence[int],
    layers: Sequence[str] | None = None,
    bottleneck: str | None = None,
    name: str | None = None,
    layouts: Mapping[str, str | Layout] | None = None,
) -> NetworkEncoder:
    """Make an encoder of a module that has no noise level, such as a classifier. The weights are shared.

    Args:
        network: It is called as `network(x)`, with x (B, *shape). Images lie in [-1, 1].
        shape: One sample, such as (3, 32, 32).
        layers: Submodule names or patterns, such as `blocks.*`. By default, its blocks.
        bottleneck: The default layer. By default the middle block, or the one with the smallest feature map.
        name: The `model` column of its results. By default the module's class.
        layouts: For some layers, the axes of their output, such as "BHWC". By default a trial pass finds them.

    Returns:
        An encoder for `sweep`, as the model or as a baseline. Its rows have no sigma.
    """
    network = unwrapped(network)
    encoder = NetworkEncoder(network, shape, discover(network, network, shape, layers, bottleneck, layouts))
    encoder.provenance = Provenance(name or type(network).__name__)
    return encoder
