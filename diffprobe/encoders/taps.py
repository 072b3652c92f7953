"""Taps, and the recorder that serves any number of them from one forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.outputs import main_tensor
from diffprobe.encoders.readouts import Readout
from diffprobe.errors import InputError
from diffprobe.workarounds.wrappers import eagerly


@dataclass(frozen=True)
class Tap:
    """A layer, the layout of its output and a readout: the unit that is requested, cached and named in a row."""

    layer: str
    layout: Layout
    readout: Readout

    def read(self, output: Tensor) -> Tensor:
        """The float32 features (B, ...) of the layer's output."""
        return self.readout(output, self.layout)


class _AllRecorded(BaseException):
    """Ends a forward pass. It is no Exception, so that a handler inside a user's network cannot swallow it."""


class Recorder:
    """Collects what one forward pass gives at some layers.

    Attributes:
        features: What each tap has read.
        shapes: The shape of each layer's output, with the batch axis.
    """

    def __init__(self, taps: Sequence[Tap], other_layers: Sequence[str] = ()) -> None:
        self.taps = list(taps)
        self.layers = list(dict.fromkeys([*(tap.layer for tap in taps), *other_layers]))
        self.features: dict[Tap, Tensor] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._stops_early = False

    def record(self, layer: str, output: Tensor) -> None:
        """A layer that is called several times keeps its first output."""
        if layer not in self.layers or layer in self.shapes:
            return
        self.shapes[layer] = tuple(output.shape)
        for tap in self.taps:
            if tap.layer == layer:
                self.features[tap] = tap.read(output)
        if self._stops_early and len(self.shapes) == len(self.layers):
            raise _AllRecorded

    def stopping_early(self) -> AbstractContextManager[None]:
        """Leaves the block as soon as the deepest layer has been recorded.

        Nothing may keep the exception, whose traceback holds the pass's activations. In Python 3.12, a generator that
        swallows it does, until the next garbage collection.
        """
        self._stops_early = True
        return suppress(_AllRecorded)

    @contextmanager
    def watching(self, network: nn.Module, item: int = 0) -> Iterator[None]:
        """Records the submodules of `network` during the block. Of several tensors, it takes number `item`."""

        def hook(layer: str, module: nn.Module, inputs: Any, output: Any) -> None:
            tensor = main_tensor(output, item)
            if tensor is None:
                raise InputError(f"the layer {layer!r} returns no tensor")
            self.record(layer, tensor)

        with ExitStack() as hooks:
            if self.layers:
                hooks.enter_context(eagerly())
            for layer in self.layers:
                hooks.enter_context(network.get_submodule(layer).register_forward_hook(partial(hook, layer)))
            yield
        for layer in self.layers:
            if layer not in self.shapes:
                raise InputError(f"the layer {layer!r} is not called in the network's forward pass")
