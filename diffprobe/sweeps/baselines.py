"""What a model is compared with. Every baseline is an encoder, measured like the model as far as it can be."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from diffprobe.datasets.opening import fitted_to
from diffprobe.datasets.resizing import Resolution
from diffprobe.denoisers import Denoiser, NetworkDenoiser, OptimalPosterior
from diffprobe.encoders import Encoder, Layout, NetworkEncoder, Pixels, Provenance, Readout, Tap
from diffprobe.encoders.readouts import MEAN
from diffprobe.errors import InputError
from diffprobe.loading import load
from diffprobe.metrics import Metric, MetricContext, ModelMetric
from diffprobe.metrics.catalog import DEFAULT_METRIC, METRICS
from diffprobe.randomness import keyed
from diffprobe.results.table import REFERENCE_PREFIXES
from diffprobe.runtime.fingerprints import model_fingerprint
from diffprobe.sweeps.job import needs_maps, needs_taps
from diffprobe.sweeps.plan import Grid
from diffprobe.theory import Mixture
from diffprobe.workarounds.torch_internals import reset_own_parameters


@dataclass(frozen=True)
class Baseline:
    """An encoder, and how its rows are named.

    Attributes:
        encoder: What is measured.
        provenance: Its name starts with baseline/ or theory/.
        weights: Tells the user's own baselines apart, which may share a name.
        mixture: The distribution whose closed forms are listed beside it, if any.
        is_twin: Whether it is made from the model, so that each model of a table has its own.
    """

    encoder: Encoder
    provenance: Provenance
    weights: str | None = None
    mixture: Mixture | None = None
    is_twin: bool = False


def untrained(model: Encoder, seed: int) -> Encoder:
    """A copy whose networks have fresh weights. A latent model keeps its auto-encoder."""
    twin = copy.deepcopy(model).cpu()
    networks = [part.network for part in twin.modules() if isinstance(part, NetworkDenoiser | NetworkEncoder)]
    if not networks:
        raise InputError(f"{model.provenance.name} has no network, so it has no untrained baseline")
    for network in networks:
        with keyed(seed, "untrained"):
            for layer in network.modules():
                reset_own_parameters(layer)
    twin.provenance = Provenance("baseline/untrained", prompt=model.provenance.prompt)
    return twin


def _pixels(context: MetricContext) -> Baseline:
    encoder = Pixels(context.extractor.encoder.shape)
    return Baseline(encoder, encoder.provenance)


def _untrained(context: MetricContext) -> Baseline:
    twin = untrained(context.extractor.encoder, context.seed)
    return Baseline(twin, twin.provenance, is_twin=True)


def _theory(context: MetricContext) -> Baseline:
    data = context.samples.data
    if data.mixture is None:
        raise InputError(f"the theory baseline needs MoLRG data, not {data.name}")
    optimal = OptimalPosterior(data.mixture)
    return Baseline(optimal, optimal.provenance, mixture=data.mixture)


_NAMED: dict[str, Callable[[MetricContext], Baseline]] = {"pixels": _pixels, "untrained": _untrained, "theory": _theory}


def open_baseline(given: str | Path | Encoder, context: MetricContext, resolution: Resolution = None) -> Baseline:
    """From a shipped name, an encoder, or anything that `load` opens. `context` is the model's own."""
    if isinstance(given, str) and given in _NAMED:
        return _NAMED[given](context)
    encoder = given if isinstance(given, Encoder) else _load(given)
    encoder = fitted_to(context.samples.data.train.shape, encoder, resolution)
    name = encoder.provenance.name
    if not name.startswith(REFERENCE_PREFIXES):
        name = f"baseline/{name}"
    # It has no step, because it stays the same while the model trains.
    provenance = replace(encoder.provenance, name=name, step=None)
    return Baseline(encoder, provenance, weights=model_fingerprint(encoder)[:12])


def _load(given: object) -> Encoder:
    if not isinstance(given, str | Path):
        raise InputError(f"a {type(given).__name__} is no baseline; pass it through diffprobe.wrap_encoder")
    path = Path(given).expanduser()
    if len(path.parts) == 1 and not path.exists():
        raise InputError(f"unknown baseline {str(given)!r}; choose from {', '.join(_NAMED)}, or name a model")
    return load(given)


def baseline_metrics(encoder: Encoder, metrics: Sequence[Metric]) -> list[Metric]:
    """Those that apply to it, or else the default one. Metrics of the whole model are about the model alone."""
    usable = [metric for metric in metrics if metric.applies_to(encoder) and not isinstance(metric, ModelMetric)]
    return usable or [METRICS[DEFAULT_METRIC]()]


def baseline_grid(encoder: Encoder, grid: Grid, metrics: Sequence[Metric]) -> Grid:
    """The model's levels, inputs, layers and readouts where the baseline has them, and otherwise its own defaults."""
    taps = []
    if needs_taps(metrics):
        readouts = list(dict.fromkeys(tap.readout for tap in grid.taps))
        for plain_tap in encoder.taps(_shared_layers(encoder, grid.taps)):
            usable = [readout for readout in readouts if _makes_sense(readout, plain_tap.layout)]
            taps += encoder.taps([plain_tap.layer], usable or [MEAN])
    maps = encoder.map_taps(_shared_layers(encoder, grid.maps)) if needs_maps(metrics) else []
    if not isinstance(encoder, Denoiser):
        return Grid([None], ["clean"], taps, maps)
    sigmas = [sigma for sigma in grid.sigmas if sigma is not None and encoder.levels.accepts(sigma)]
    return Grid(encoder.levels.grid(sigmas or None), grid.inputs, taps, maps)


def _shared_layers(encoder: Encoder, taps: Sequence[Tap]) -> list[str]:
    layers = list(dict.fromkeys(tap.layer for tap in taps))
    return layers if layers and all(map(encoder.has_layer, layers)) else ["bottleneck"]


def _makes_sense(readout: Readout, layout: Layout) -> bool:
    """A vector, such as raw pixels, has no positions to read out."""
    return readout.applies_to(layout) and not layout.is_vector
