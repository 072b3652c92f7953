"""What a model's numbers are compared with: raw pixels, the same network untrained, and the theory."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from diffprobe.denoisers import Denoiser, Levels, NetworkDenoiser, OptimalPosterior, Output, Provenance
from diffprobe.errors import InputError
from diffprobe.evaluation.results import Row
from diffprobe.evaluation.scoring import GENERALIZATION, Score
from diffprobe.evaluation.setting import Setting
from diffprobe.evaluation.sweep import Cell, Sweep
from diffprobe.metrics.uncertainty import exact
from diffprobe.randomness import keyed


class Pixels(Denoiser):
    """The sample as its own feature. Images above 32 x 32 are averaged down to that."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape, Levels(), ["pixels"])
        self.provenance, self.recipe = Provenance("baseline/pixels"), "pixels"

    def evaluate(self, x: Tensor, sigma: Tensor, layers: Sequence[str], posterior: bool) -> Output:
        if x.ndim == 4:
            x = F.adaptive_avg_pool2d(x, (min(x.shape[2], 32), min(x.shape[3], 32)))
        return Output(features={"pixels": x.flatten(1)})


def untrained(denoiser: Denoiser, seed: int) -> Denoiser:
    """A copy whose networks have fresh weights. A latent model keeps its auto-encoder."""
    fresh = copy.deepcopy(denoiser).cpu()
    networks = [part.network for part in fresh.modules() if isinstance(part, NetworkDenoiser)]
    if not networks:
        raise InputError(f"{denoiser.provenance.name} has no network, so it has no untrained baseline")
    for network in networks:
        with keyed(seed, "untrained"):
            for name, layer in network.named_modules():
                reset = getattr(layer, "reset_parameters", getattr(layer, "_reset_parameters", None))
                if reset:
                    reset()
                elif list(layer.parameters(recurse=False)):
                    raise InputError(f"the untrained baseline needs reset_parameters() on {name or 'the network'}")
    fresh.provenance = Provenance("baseline/untrained")
    return fresh


class Comparison:
    """A sweep followed by those of its baselines."""

    def __init__(self, setting: Setting) -> None:
        self.main = Sweep(setting)
        self.sweeps, options = [self.main], setting.options
        by_level = [name for name in options.metrics if name != GENERALIZATION]
        if "pixels" in options.baselines:
            metrics = [name for name in by_level if name in ("probe_accuracy", "knn_accuracy")]
            grid = {"sigmas": [1.0], "inputs": ["clean"], "layers": ["all"], "precision": 32}
            self._add(Pixels(setting.denoiser.shape), metrics or ["probe_accuracy"], **grid)
        if "untrained" in options.baselines:
            self._add(untrained(setting.denoiser, setting.seed), by_level)
        if "theory" in options.baselines:
            if setting.data.mixture is None:
                raise InputError(f"the theory baseline needs MoLRG data, not {setting.data.name}")
            self._add(OptimalPosterior(setting.data.mixture), by_level, layers=["all"], precision=32)

    def _add(self, denoiser: Denoiser, metrics: list[str], **changes: object) -> None:
        main = self.main.setting
        grid = {"sigmas": self.main.sigmas, "timesteps": None, "seed": main.seed, "export": False} | changes
        options = replace(main.options, metrics=metrics, **grid)  # type: ignore[arg-type]
        self.sweeps.append(Sweep(Setting(denoiser, main.data, options, main.ranks, main.extractor.cache)))

    def run(self, done: Callable[[Row], bool], shown: bool = True) -> Iterator[list[Row]]:
        for sweep in self.sweeps:
            yield from sweep.run(done, shown)
            if isinstance(sweep.setting.denoiser, OptimalPosterior):
                yield [row for row in _closed_forms(sweep, sweep.setting.denoiser) if not done(row)]


def _closed_forms(sweep: Sweep, optimal: OptimalPosterior) -> Iterator[Row]:
    for cell in sweep.cells:
        sigma = cell.sigma or 0.0
        if cell == Cell("csnr", sigma, "clean"):
            yield sweep.row(cell, Score(exact(optimal.mixture.theorem1(sigma)))) | {"model": "theory/theorem1"}
        if cell.metric == "probe_accuracy":
            limit = optimal.mixture.bayes_accuracy(sigma * (cell.input == "noisy"))
            yield sweep.row(cell._replace(layer=None), Score(exact(limit))) | {"model": "theory/bayes"}
