"""Feature maps as colours: their first three principal components, by level and layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import DataSplits, Split
from diffprobe.datasets.opening import fitted_to
from diffprobe.datasets.resizing import Resolution
from diffprobe.denoisers import Denoiser
from diffprobe.encoders import Encoder, Tap
from diffprobe.errors import InputError, require_choice, require_count
from diffprobe.metrics.pictures import PictureGrid
from diffprobe.runtime.batching import joined
from diffprobe.runtime.conditions import conditions_for
from diffprobe.runtime.conventions import require_right_convention
from diffprobe.runtime.extraction import Extractor, ForwardPass
from diffprobe.runtime.ranks import Ranks
from diffprobe.sweeps.job import require_fitting_shapes
from diffprobe.sweeps.options import Options, as_list

FEATURE_MAPS = "feature_maps"
_DEFAULT_LEVELS = 5
_DEFAULT_LAYERS = 6
_CLIPPED_SHARE = 0.02
_SHOWN_SIDE = 128
_GAP = 2


@dataclass(kw_only=True, eq=False)
class PictureOptions(Options):
    """What to show.

    Args:
        sigmas: Noise levels. By default five of those that a sweep takes.
        timesteps: Noise levels as a discrete model's timesteps, counted from 0.
        layers: Layer names, patterns such as `blocks.*`, `bottleneck` or `all`. By default six, evenly spaced.
        images: How many images, taken from all over the test split, or the training split if there is none.
        input: `clean` or `noisy`.
        condition: For a conditional model: one class for all images, or `labels` for each image's own. By default
            the null one.
        check_convention: Stop if the model denoises clearly better under another preconditioning.
    """

    sigmas: list[float] | None = None
    timesteps: list[int] | None = None
    layers: list[str] | None = None
    images: int = 4
    input: str = "clean"
    condition: Any = None
    check_convention: bool = True

    def __post_init__(self) -> None:
        for name in ("sigmas", "timesteps", "layers"):
            if getattr(self, name) is not None:
                setattr(self, name, as_list(getattr(self, name)))
        require_count(images=self.images)
        require_choice("input", self.input, ("clean", "noisy"))


def principal_colours(maps: Tensor, guide: Tensor) -> Tensor:
    """Maps (N, C, H, W) -> (N, 3, H, W) in [-1, 1]: their first three principal components over all positions.

    A component's sign is arbitrary. It is set to agree with `guide` (N, 3, ...), so that neighbouring pictures match.
    """
    count, channels, height, width = maps.shape
    x = maps.movedim(1, -1).reshape(-1, channels)
    x = x - x.mean(0)
    variances, directions = torch.linalg.eigh((x.T @ x).double())
    directions = directions * (variances > 1e-8 * variances[-1])  # what is only rounding error stays grey
    scores = x @ F.pad(directions.flip(1)[:, :3].float(), (0, max(0, 3 - channels)))
    expected = F.interpolate(guide, (height, width), mode="area").movedim(1, -1).reshape(-1, 3)
    scores *= torch.where((scores * expected).sum(0) < 0, -1, 1)
    ordered = scores.sort(0).values
    clipped = int(_CLIPPED_SHARE * len(scores))
    low = ordered[clipped]
    high = ordered[-1 - clipped]
    colours = ((2 * scores - low - high) / (high - low).clamp(min=1e-12)).clamp(-1, 1)
    return colours.view(count, height, width, 3).movedim(-1, 1)


class FeatureMaps:
    """It checks everything when it is made; `draw` does the work. Both are collective."""

    def __init__(
        self, model: Encoder, data: DataSplits, options: PictureOptions, ranks: Ranks, resolution: Resolution = None
    ) -> None:
        model = fitted_to(data.train.shape, model, resolution)
        require_fitting_shapes(data, model, model.provenance.name)
        if len(model.shape) != 3:
            raise InputError(f"pictures of feature maps need images, and {data.name} holds vectors")
        conditions = conditions_for(model, options.condition, data)
        self.extractor = Extractor(model, ranks, model.provenance.seed or 0, conditions=conditions)
        self.data_name = data.name
        self.split = (data.test if len(data.test) else data.train).evenly_spaced(options.images)
        self.sigmas = _levels(model, options)
        self.taps = _taps(model, options.layers)
        self.input = options.input
        if options.check_convention:
            require_right_convention(self.extractor, data.train)

    def draw(self) -> PictureGrid:
        """A row for each level, with the inputs and then each layer."""
        images = self.split.samples().expand(-1, 3, -1, -1)
        guides = dict.fromkeys(self.taps, images)
        rows = []
        for sigma in self.sigmas:
            forward_pass = ForwardPass(self.split, sigma, self.input == "noisy")
            maps = joined(self.extractor.stream(forward_pass, lambda rows: self.taps), len(self.split))
            for tap, of_layer in zip(self.taps, maps, strict=True):
                guides[tap] = principal_colours(of_layer, guides[tap])
            cells = [self._inputs(forward_pass), *guides.values()]
            rows.append(torch.stack([_tiled(cell, self.split) for cell in cells]))
        self.extractor.release()
        columns = [f"{self.input} input", *(tap.layer for tap in self.taps)]
        return PictureGrid(torch.stack(rows), [*map(self._level_name, self.sigmas)], columns, caption=self._caption())

    def _inputs(self, forward_pass: ForwardPass) -> Tensor:
        """A latent model's noise is in its latents, so those are decoded."""
        images = self.split.samples()
        if forward_pass.noisy:
            model = self.extractor.model(forward_pass.sigma)
            images = model.decode(self.extractor.network_input(forward_pass, slice(None))).clamp(-1, 1).cpu()
        return images.expand(-1, 3, -1, -1)

    def _level_name(self, sigma: float | None) -> str:
        model = self.extractor.encoder
        if sigma is None or not isinstance(model, Denoiser):
            return ""
        timestep = model.levels.timestep(sigma)
        return f"sigma {sigma:.3g}" if timestep is None else f"sigma {sigma:.3g}\nt = {timestep:.4g}"

    def _caption(self) -> str:
        provenance = self.extractor.encoder.provenance
        step = "" if provenance.step is None else f", step {provenance.step:,}"
        return (
            f"{provenance.name} on {self.data_name}{step}. Red, green and blue are the first three principal "
            "components, fitted in each cell across its images."
        )


def _levels(model: Encoder, options: PictureOptions) -> Sequence[float | None]:
    is_asked = options.sigmas is not None or options.timesteps is not None
    if isinstance(model, Denoiser):
        sigmas = model.levels.grid(options.sigmas, options.timesteps)
        return sigmas if is_asked else _evenly_spaced(sigmas, _DEFAULT_LEVELS)
    if is_asked or options.input == "noisy":
        raise InputError(f"{model.provenance.name} is no denoiser, so it takes no noise levels and no noisy input")
    return [None]


def _taps(model: Encoder, layers: Sequence[str] | None) -> list[Tap]:
    if layers:
        return model.map_taps(layers)
    readable = model.map_taps([layer for layer in model.layers if layer in model.layouts])
    return _evenly_spaced(readable, _DEFAULT_LAYERS)


def _evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """The middle one of each of `count` equal stretches."""
    return [items[at] for at in sorted({len(items) * (2 * part + 1) // (2 * count) for part in range(count)})]


def _tiled(images: Tensor, split: Split) -> Tensor:
    """(N, 3, H, W) as one picture that is about square, with each in the proportions of the split's images."""
    from torchvision.utils import make_grid

    _, height, width = split.shape
    size = [max(1, round(side * _SHOWN_SIDE / max(height, width))) for side in (height, width)]
    mode = "area" if images.shape[2] > size[0] else "nearest-exact"
    tiles = make_grid(F.interpolate(images, size, mode=mode), math.ceil(math.sqrt(len(images))), _GAP, pad_value=1)
    return tiles if len(images) == 1 else tiles[:, _GAP:-_GAP, _GAP:-_GAP]
