"""Readouts: from a layer's output to the features of each sample."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from diffprobe.encoders.layouts import Layout
from diffprobe.errors import InputError, require_choice
from diffprobe.user_code import import_named


@dataclass(frozen=True)
class Readout:
    """A named way to turn a layer's output into features. A plain function serves as one, under its own name.

    Attributes:
        name: The `readout` column of its rows.
        function: Maps float32 values to features (B, ...). Whatever the layer's own layout, it gets a map as
            (B, C, H, W), tokens that fill no grid as (B, C, T), and a vector as (B, C).
    """

    name: str
    function: Callable[[Tensor], Tensor] = field(hash=False)

    @property
    def is_shipped(self) -> bool:
        return READOUTS.get(self.name) == self

    def applies_to(self, layout: Layout) -> bool:
        return True

    def __call__(self, output: Tensor, layout: Layout) -> Tensor:
        # The function gets a copy, so that it cannot change the forward pass.
        values = _float_copy(layout.positions(output))
        with torch.autocast(values.device.type, enabled=False):
            features = self.function(values)
        if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != len(values):
            found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise InputError(f"the readout {self.name} must map {tuple(values.shape)} to (B, features), not {found}")
        return features.float()


class _PositionsReadout(Readout):
    """Its function only reads, and takes any precision, so the output need not be copied first."""

    def __call__(self, output: Tensor, layout: Layout) -> Tensor:
        if layout.is_vector:
            return _float_copy(layout.positions(output))
        return self.function(layout.positions(output))


class _ClassTokenReadout(Readout):
    def applies_to(self, layout: Layout) -> bool:
        return layout.leading > 0

    def __call__(self, output: Tensor, layout: Layout) -> Tensor:
        return self.function(layout.class_token(output))


def _float_copy(values: Tensor) -> Tensor:
    """A later in-place operation of the network does not reach it."""
    return values.to(torch.float32, copy=True)


def _mean(values: Tensor) -> Tensor:
    return values.flatten(2).transpose(1, 2).mean(1, dtype=torch.float32)


def _max(values: Tensor) -> Tensor:
    return values.flatten(2).amax(2).float()


MEAN = _PositionsReadout("mean", _mean)
READOUTS: dict[str, Readout] = {
    "mean": MEAN,
    "max": _PositionsReadout("max", _max),
    "cls": _ClassTokenReadout("cls", _float_copy),
    "none": _PositionsReadout("none", _float_copy),
}

ReadoutLike = str | Readout | Callable[[Tensor], Tensor]


def as_readout(given: ReadoutLike) -> Readout:
    """From a shipped name, `module.function`, a function or a Readout."""
    if isinstance(given, str) and "." in given:
        given = import_named(given)
    if isinstance(given, Readout):
        readout = given
    elif callable(given):
        name = getattr(given, "__name__", "")
        if not name.isidentifier():
            raise InputError("this readout has no name for its rows; pass diffprobe.Readout(name, function)")
        readout = Readout(name, given)
    else:
        require_choice("readout", given, READOUTS)
        readout = READOUTS[given]
    if readout.name in READOUTS and not readout.is_shipped:
        raise InputError(f"{readout.name!r} is the name of a shipped readout; give yours another")
    return readout
