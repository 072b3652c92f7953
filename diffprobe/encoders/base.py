"""The encoder interface."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from diffprobe.encoders.discovery import Anatomy, evaluating, trace
from diffprobe.encoders.provenance import Provenance
from diffprobe.encoders.readouts import MEAN, ReadoutLike, as_readout
from diffprobe.encoders.submodules import matching
from diffprobe.encoders.taps import Recorder, Tap
from diffprobe.errors import InputError, cause_of, checks_keywords, height_and_width, listed, require_count

_TRIAL_SIGMA = 0.5


@dataclass
class Output:
    """What one forward pass gave: the `features` (B, ...) of each tap, and the `posterior` (B, ...) if asked for."""

    features: dict[Tap, Tensor] = field(default_factory=dict)
    posterior: Tensor | None = None


class Encoder(nn.Module):
    """Anything with named layers that turns samples into features. A subclass implements `observe`.

    Attributes:
        shape: The shape of one sample. Images are (C, H, W) and lie in [-1, 1].
        layers: The names of its layers, in forward order.
        layouts: The layout of each layer's output, where it is known.
        bottleneck: The layer that the alias `bottleneck` stands for.
        output_item: Which tensor is read of a layer that returns several.
        provenance: Its name, and what is known of its training.
        recipe: Plain values that, with the weights, fix what it computes. It is None if user code is involved.
        resolution: The height and width at which its network runs, if they are not those that it was made for.
        scales_its_input: Whether it takes grey or colour images of any size, and scales them itself.
    """

    resolution: tuple[int, int] | None = None
    scales_its_input = False

    def __init__(self, shape: Sequence[int], anatomy: Anatomy) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.layers = list(anatomy.layers)
        self.layouts = dict(anatomy.layouts)
        self.bottleneck = anatomy.bottleneck
        if self.bottleneck is None and self.layers:
            self.bottleneck = self.layers[len(self.layers) // 2]
        self.output_item = anatomy.output_item
        self.provenance = Provenance()
        self.recipe: Any = None

    def observe(self, x: Tensor, recorder: Recorder) -> None:
        """Runs on x (B, *shape), and hands the output of each layer to `recorder`."""
        raise NotImplementedError

    @checks_keywords
    def features(
        self,
        images: Tensor | np.ndarray,
        sigma: float | None = None,
        layers: str | Sequence[str] = "bottleneck",
        readout: ReadoutLike = "mean",
        condition: int | Tensor | None = None,
        batch_size: int = 64,
    ) -> dict[str, Tensor]:
        """The features of some samples, in evaluation mode and without gradients. No noise is added.

        Args:
            images: Samples (B, *shape). Images are floats in [-1, 1], or uint8.
            sigma: The noise level that a denoiser is told. A plain encoder takes none.
            layers: Names, patterns such as `blocks.*`, `bottleneck` or `all`.
            readout: `mean`, `max` or `cls` for (B, C), `none` for (B, C, H, W), or a function of your own.
            condition: For a conditional model: one class, or a tensor (B, ...) or (1, ...). By default the null one.
            batch_size: Samples in a forward pass.

        Returns:
            Each layer's float32 features, in forward order and on the device of `images`.
        """
        require_count(batch_size=batch_size)
        if tuple(images.shape[1:]) != self.shape and (resized := self.sized_for(images.shape[1:])) is not self:
            return resized.features(images, sigma, layers, readout, condition, batch_size)
        x = self._as_samples(images)
        taps = self.taps([layers] if isinstance(layers, str) else layers, [readout])
        conditions = self.batch_condition(condition, len(x))
        outputs = []
        with evaluating(self):
            for start in range(0, len(x), batch_size):
                rows = slice(start, start + batch_size)
                encoded = self.encode(x[rows].to(self._example_tensor()))
                output = self.run(encoded, sigma, taps, condition=None if conditions is None else conditions[rows])
                outputs.append([output.features[tap].to(x.device) for tap in taps])
        return {tap.layer: torch.cat(parts) for tap, parts in zip(taps, zip(*outputs, strict=True), strict=True)}

    def run(
        self,
        x: Tensor,
        sigma: float | Tensor | None,
        taps: Sequence[Tap] = (),
        posterior: bool = False,
        condition: int | Tensor | None = None,
    ) -> Output:
        """One forward pass on x (B, *encoded_shape). Without the posterior, it stops at the deepest tap."""
        recorder = Recorder(taps)
        conditions = self.batch_condition(condition, len(x))
        output = Output(recorder.features)
        if posterior:
            output.posterior = self._forward_pass(x, sigma, conditions, recorder)
        else:
            with recorder.stopping_early():
                self._forward_pass(x, sigma, conditions, recorder)
        for tap, features in output.features.items():
            if len(features) != len(x):
                shape = recorder.shapes[tap.layer]
                raise InputError(f"{tap.layer!r} gives {shape} for {len(x)} samples, which is not {tap.layout.axes}")
        return output

    def _forward_pass(
        self, x: Tensor, sigma: float | Tensor | None, condition: Tensor | None, recorder: Recorder
    ) -> Tensor | None:
        if sigma is not None:
            raise InputError(f"{self.provenance.name} is no denoiser, so it takes no noise level")
        self.observe(x, recorder)
        return None

    def taps(self, layers: Sequence[str], readouts: Sequence[ReadoutLike] = (MEAN,)) -> list[Tap]:
        """A tap for each of the layers with each of the readouts."""
        taps = []
        for layer in self.resolve(layers):
            if layer not in self.layouts:
                raise InputError(
                    f"cannot tell which axis of the layer {layer!r} holds its channels. Name its layout, such as BCHW, "
                    f"BHWC, BTC or BCT, with layouts={{{layer!r}: 'BHWC'}} in wrap or as an attribute of the network"
                )
            for readout in map(as_readout, readouts):
                if not readout.applies_to(self.layouts[layer]):
                    raise InputError(
                        f"the readout {readout.name} needs a class token, and none was found in the layer {layer!r}. "
                        f"If it has one, say so with layouts={{{layer!r}: Layout('BTC', leading=1)}} in wrap"
                    )
                taps.append(Tap(layer, self.layouts[layer], readout))
        return taps

    def map_taps(self, layers: Sequence[str]) -> list[Tap]:
        """A tap for the whole map (B, C, H, W) of each of the layers that has one."""
        found = self.resolve(layers)
        with_maps = [layer for layer in found if layer not in self.layouts or self.layouts[layer].is_map]
        if not with_maps:
            raise InputError(
                f"{self.provenance.name} has no feature map with a height and a width at {listed(found, 120)}; "
                "name other layers, or give tokens their grid with a Layout in wrap"
            )
        return self.taps(with_maps, ["none"])

    def resolve(self, names: Sequence[str]) -> list[str]:
        """The layers that names, patterns, `all` and `bottleneck` stand for, in forward order.

        What matches none of `layers` is looked for among all the network's submodules.
        """
        if not self.layers:
            raise InputError(f"{self.provenance.name} has no feature layers; use a posterior metric")
        wanted = []
        for name in names:
            matches = self._named(str(name))
            if not matches:
                raise InputError(f"unknown layer {name!r}; choose from bottleneck, all, {listed(self.layers)}")
            wanted += matches
        if set(wanted) <= set(self.layers):
            return [layer for layer in self.layers if layer in wanted]
        return self._traced(wanted)

    def has_layer(self, name: str) -> bool:
        return bool(self._named(name))

    def _named(self, name: str) -> list[str]:
        pattern = {"bottleneck": self.bottleneck or "", "all": "*"}.get(name, name)
        matches = [layer for layer in self.layers if layer == pattern or fnmatchcase(layer, pattern)]
        network = self._network()
        return matches if matches or network is None else matching(network, pattern)

    def _network(self) -> nn.Module | None:
        """The module whose submodules the layers are, if there is one."""
        return getattr(self.at(self.level_near(_TRIAL_SIGMA)), "network", None)

    def _traced(self, layers: Sequence[str]) -> list[str]:
        """Some submodules in forward order. Their layouts are known from now on."""
        network = self._network()
        assert network is not None

        def call(x: Tensor) -> None:
            self._forward_pass(x, self.level_near(_TRIAL_SIGMA), None, Recorder([]))

        found = trace(network, call, self.encoded_shape, layers, self.layouts, self.output_item)
        self.layouts = found.layouts
        return found.layers

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each layer's output for a batch of one sample."""
        recorder = Recorder([], self.layers)
        x = torch.zeros(1, *self.encoded_shape).to(self._example_tensor())
        with evaluating(self), recorder.stopping_early():
            self._forward_pass(x, self.level_near(_TRIAL_SIGMA), None, recorder)
        return recorder.shapes

    def feature_count(self, tap: Tap) -> int:
        """How many numbers a tap reads from one sample."""
        x = torch.zeros(2, *self.encoded_shape).to(self._example_tensor())
        with evaluating(self):
            return self.run(x, self.level_near(_TRIAL_SIGMA), [tap]).features[tap][0].numel()

    def batch_condition(self, condition: int | Tensor | None, count: int) -> Tensor | None:
        """The condition as a tensor (count, ...), once it has been checked."""
        if condition is not None:
            raise InputError(f"{self.provenance.name} is not conditional, so it takes no condition")
        return None

    def level_near(self, sigma: float) -> float | None:
        """The valid noise level that is nearest to `sigma`. A plain encoder has none."""
        return None

    def at(self, sigma: float | None) -> "Encoder":
        """The part of the model that serves one level."""
        return self

    def sized_for(self, shape: Sequence[int]) -> "Encoder":
        """A model with the same weights for samples of another shape. Most have one shape, and return themselves."""
        if not self.scales_its_input or len(shape) != 3 or shape[0] not in (1, 3):
            return self
        resized = copy.copy(self)
        resized.shape = tuple(shape)
        return resized

    def at_resolution(self, resolution: int | Sequence[int]) -> "Encoder":
        """A model with the same weights, whose network runs on images of another size.

        Args:
            resolution: One side, or the height and the width.

        Returns:
            The model for that size. Its layers keep their names, and their maps grow or shrink with the images.
        """
        shape = self._shape_at(resolution)
        model = self.sized_for(shape)
        if model.shape == shape:
            return model
        try:
            model = self.rescaled(shape)
            model.try_out()
        except Exception as error:  # a network has errors of its own for a size that it cannot take
            raise InputError(
                f"{self.provenance.name} cannot run at {shape[1]} x {shape[2]} ({cause_of(error)}); "
                f"try a multiple of its own {self.shape[1]} x {self.shape[2]}"
            ) from error
        return model

    def _shape_at(self, resolution: int | Sequence[int]) -> tuple[int, int, int]:
        if len(self.shape) != 3:
            raise InputError(f"resolution applies to images, and {self.provenance.name} takes {self.shape}")
        return self.shape[0], *height_and_width(resolution)

    def rescaled(self, shape: tuple[int, int, int]) -> "Encoder":
        """`at_resolution` without its checks."""
        model = copy.copy(self)
        model.shape = shape
        model.resolution = shape[1:]
        model.layouts = {layer: layout.scaled(self.shape[1:], shape[1:]) for layer, layout in self.layouts.items()}
        return model

    def try_out(self) -> None:
        """One whole forward pass, which raises if the network or a layout does not fit the shape."""
        x = torch.zeros(2, *self.encoded_shape).to(self._example_tensor())
        sigma = self.level_near(_TRIAL_SIGMA)
        readable = [layer for layer in self.layers if layer in self.layouts]
        with evaluating(self):
            self.run(x, sigma, self.taps(readable) if readable else [], posterior=sigma is not None)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """The shape of one sample after `encode`."""
        return self.shape

    @property
    def auto_encoder(self) -> nn.Module:
        """The part of a latent model on which `encode` depends."""
        return self

    @property
    def is_latent(self) -> bool:
        return self.encoded_shape != self.shape

    def encode(self, x: Tensor) -> Tensor:
        """From data to what `run` takes, which is where noise is added. Only latent models change it."""
        return x

    def decode(self, x: Tensor) -> Tensor:
        return x

    @property
    def tolerates_bf16(self) -> bool:
        """Whether reduced precision is both faster and harmless."""
        return False

    def _example_tensor(self) -> Tensor:
        """A tensor with the device and the type of the weights."""
        return next(self.parameters(), torch.empty(0))

    def _as_samples(self, images: Tensor | np.ndarray) -> Tensor:
        x = images if isinstance(images, Tensor) else torch.tensor(np.ascontiguousarray(images))
        if tuple(x.shape[1:]) != self.shape or not len(x):
            expected = ", ".join(map(str, self.shape))
            raise InputError(f"{self.provenance.name} takes samples of shape (B, {expected}), not {tuple(x.shape)}")
        if x.dtype == torch.uint8:
            return x / 127.5 - 1
        # Noisy images lie beyond [-1, 1] too, but on both sides.
        if x.ndim == 4 and x.min() >= 0 and x.max() > 2:
            raise InputError(f"the images reach {x.max():g}; give floats between -1 and 1, or uint8")
        return x
