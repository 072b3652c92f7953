"""A module's layers, their layouts and its bottleneck: as the caller or the module names them, else from a trial."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.encoders.bottleneck import find_bottleneck
from diffprobe.encoders.layouts import Layout
from diffprobe.encoders.outputs import main_tensor
from diffprobe.encoders.submodules import default_layers, is_pattern, matching
from diffprobe.encoders.tracing import TRIAL_BATCH, AxisTracer
from diffprobe.errors import InputError, listed, require_choice
from diffprobe.randomness import keyed
from diffprobe.workarounds.wrappers import eagerly

_POSITION_LETTERS = ["", "T", "HW", "DHW"]


@dataclass(frozen=True)
class Anatomy:
    """The `layers` of a model, in forward order. One that is missing from `layouts` cannot be read.

    Of a layer that returns several tensors, number `output_item` is read.
    """

    layers: list[str]
    layouts: dict[str, Layout]
    bottleneck: str | None = None
    output_item: int = 0


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients; every submodule gets its own mode back."""
    modes = [(module, module.training) for module in network.modules()]
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training


def discover(
    network: nn.Module,
    call: Callable[[Tensor], Any],
    shape: Sequence[int],
    layers: Sequence[str] | None,
    bottleneck: str | None,
    layouts: Mapping[str, str | Layout] | None,
    output_item: int = 0,
) -> Anatomy:
    """Completes what the caller gave. `call` runs the network on samples (B, *shape)."""
    if isinstance(layers, str):
        layers = [layers]
    layers, bottleneck = _declared_layers(network, layers, bottleneck)
    named = dict(_declared_layouts(network)) | dict(layouts or {})
    required = [layer for layer in layers or [] if not is_pattern(layer)]
    if bottleneck is not None and bottleneck not in required:
        required.append(bottleneck)
    submodules = [name for name, _ in network.named_modules(remove_duplicate=False) if name]
    for layer in [*required, *named]:
        require_choice("layer", layer, submodules)
    candidates = _matches(network, layers) if layers else default_layers(network)

    complete = _complete_layouts(named)
    if not candidates and bottleneck and all(layer in complete for layer in required):
        return Anatomy(required, complete, bottleneck, output_item)

    trial = _Trial(network, call, tuple(shape), [*candidates, *required], output_item)
    if candidates:
        required = list(dict.fromkeys([*trial.layers_that_see_the_sample(), *required]))
    for layer in required:
        if layer not in complete and (layout := trial.layout(layer, named.get(layer))):
            complete[layer] = layout
    return Anatomy(required, complete, bottleneck or trial.bottleneck(required, complete), output_item)


def trace(
    network: nn.Module,
    call: Callable[[Tensor], Any],
    shape: Sequence[int],
    layers: Sequence[str],
    layouts: Mapping[str, Layout],
    output_item: int,
) -> Anatomy:
    """Some submodules in forward order, and their layouts added to the known ones."""
    trial = _Trial(network, call, tuple(shape), layers, output_item)
    found = {layer: layout for layer in layers if (layout := trial.layout(layer, layouts.get(layer)))}
    return Anatomy(list(trial.outputs), dict(layouts) | found, output_item=output_item)


def _matches(network: nn.Module, layers: Sequence[str]) -> list[str]:
    """What the patterns among the layers stand for."""
    found = []
    for pattern in filter(is_pattern, layers):
        matches = matching(network, pattern)
        if not matches:
            raise InputError(f"no layer matches {pattern!r}; the network has {listed(default_layers(network))}")
        found += matches
    return found


def _declared_layers(
    network: nn.Module, layers: Sequence[str] | None, bottleneck: str | None
) -> tuple[Sequence[str] | None, str | None]:
    """A module may name its own `layers` and `bottleneck`. Attributes of those names may also be submodules."""
    own_layers = getattr(network, "layers", None)
    if layers is None and isinstance(own_layers, list) and all(isinstance(layer, str) for layer in own_layers):
        layers = own_layers
    own_bottleneck = getattr(network, "bottleneck", None)
    if bottleneck is None and isinstance(own_bottleneck, str) and (layers is None or own_bottleneck in layers):
        bottleneck = own_bottleneck
    return layers, bottleneck


def _declared_layouts(network: nn.Module) -> Mapping[str, str | Layout]:
    """Each is its letters, a Layout, or that class's arguments as a dictionary."""
    own = getattr(network, "layouts", None)
    if not isinstance(own, dict):
        return {}
    return {layer: Layout(**layout) if isinstance(layout, dict) else layout for layer, layout in own.items()}


def _complete_layouts(named: Mapping[str, str | Layout]) -> dict[str, Layout]:
    """Letters are enough, except for tokens: a trial has yet to find their class token and their grid."""
    complete = {}
    for layer, layout in named.items():
        if isinstance(layout, Layout):
            complete[layer] = layout
        elif not Layout(layout).is_sequence:
            complete[layer] = Layout(layout)
    return complete


class _Trial:
    """One traced forward pass on random samples. `outputs` is in the order in which the layers finished."""

    def __init__(
        self,
        network: nn.Module,
        call: Callable[[Tensor], Any],
        shape: tuple[int, ...],
        layers: Sequence[str],
        output_item: int,
    ) -> None:
        self.shape = shape
        self.output_item = output_item
        self.outputs: dict[str, Tensor] = {}
        self._called: set[str] = set()
        with evaluating(network), keyed("trial"), eagerly(), ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(network.get_submodule(layer).register_forward_hook(partial(self._keep, layer)))
            x = torch.randn(TRIAL_BATCH, *shape).to(next(network.parameters(), torch.empty(0)))
            self.tracer = AxisTracer(x)
            with self.tracer:
                call(x)

    def _keep(self, layer: str, module: nn.Module, inputs: Any, output: Any) -> None:
        self._called.add(layer)
        tensor = main_tensor(output, self.output_item)
        if tensor is not None:
            self.outputs.setdefault(layer, tensor)

    def layers_that_see_the_sample(self) -> list[str]:
        """Leaves out layers that only embed the noise level or the condition."""
        layers = []
        for layer, output in self.outputs.items():
            axis = _batch_axis(output)
            if axis is not None and not torch.equal(*output.unbind(axis)):
                layers.append(layer)
        return layers

    def layout(self, layer: str, axes: str | Layout | None) -> Layout | None:
        """The layer's layout, if the trial or the given `axes` tell it."""
        if layer not in self._called:
            raise InputError(f"the layer {layer!r} is not called in the network's forward pass")
        if layer not in self.outputs:
            raise InputError(f"the layer {layer!r} returns no tensor")
        output = self.outputs[layer]
        axes = axes or self._traced_axes(output)
        if not isinstance(axes, str):
            return axes
        layout = Layout(axes)
        if len(axes) != output.ndim or output.shape[axes.index("B")] != TRIAL_BATCH:
            raise InputError(f"{layer!r} gives {tuple(output.shape)} for {TRIAL_BATCH} samples, which is not {axes}")
        if not layout.is_sequence:
            return layout
        tokens = layout.positions(output).shape[2]
        leading, trailing = self.tracer.extra_tokens.get(tokens, (0, 0))
        is_signal = axes.endswith("CT")  # a Conv1d's output, whose length only happens to be a square
        return Layout(axes, leading, trailing, None if is_signal else _grid(tokens - leading - trailing, self.shape))

    def _traced_axes(self, output: Tensor) -> str | None:
        batch = _batch_axis(output)
        if batch is None or output.ndim > len(_POSITION_LETTERS) + 1:
            return None
        channels = 1 if output.ndim == 2 else self.tracer.channel_axis(output)
        if channels is None and output.shape[1:] == self.shape:
            channels = 1  # it is shaped like the samples, whose channels come first
        if channels is None or channels == batch:
            return None
        letters = list(_POSITION_LETTERS[output.ndim - 2])
        for axis, letter in sorted([(batch, "B"), (channels, "C")]):
            letters.insert(axis, letter)
        return "".join(letters)

    def bottleneck(self, layers: Sequence[str], layouts: Mapping[str, Layout]) -> str | None:
        positions: dict[str, tuple[int, ...]] = dict.fromkeys(layers, ())
        token_counts = {}
        for layer in layers:
            if layer in layouts and layer in self.outputs:
                size = tuple(layouts[layer].positions(self.outputs[layer]).shape[2:])
                if layouts[layer].is_sequence:
                    token_counts[layer] = math.prod(size)
                else:
                    positions[layer] = size
        return find_bottleneck(positions, token_counts)


def _batch_axis(output: Tensor) -> int | None:
    """The first axis, or the second for tokens as torch's transformers order them by default: (T, B, C)."""
    if output.ndim >= 2 and output.shape[0] == TRIAL_BATCH:
        return 0
    if output.ndim == 3 and output.shape[1] == TRIAL_BATCH:
        return 1
    return None


def _grid(tokens: int, shape: tuple[int, ...]) -> tuple[int, int] | None:
    """The grid of that many cells that has the image's proportions, if there is one."""
    if len(shape) != 3:
        return None
    _, height, width = shape
    rows = math.isqrt(tokens * height // width)
    if rows == 0 or rows * rows * width != tokens * height or tokens % rows:
        return None
    return rows, tokens // rows
