"""Whether a network is called as it was trained. A wrong preconditioning gives plausible, wrong features."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from diffprobe.datasets import Split
from diffprobe.denoisers import NetworkDenoiser
from diffprobe.denoisers.preconditioning import (
    DDPM,
    PRECONDITIONINGS,
    PREDICTIONS,
    Preconditioning,
    named_preconditioning,
)
from diffprobe.errors import InputError
from diffprobe.randomness import sample_noise
from diffprobe.runtime.extraction import Extractor

_LEVELS = (0.3, 1.0, 3.0)  # in units of the samples' standard deviation
_VALUES_AT_A_LEVEL = 6000
_MOST_SAMPLES = 64
# An error of 1 is that of the best estimate that needs no network.
_PLAINLY_DENOISES = 0.35
_DENOISES = 0.85
_CLEARLY_LOWER = 0.7
_AS_GOOD = 1.1


def require_right_convention(extractor: Extractor, split: Split) -> None:
    """Raises if the model denoises clearly better under another preconditioning. An untrained one does under none.

    A run records how it was trained, so it is not tried. Collective.
    """
    model = extractor.encoder
    if not isinstance(model, NetworkDenoiser) or model.provenance.training_data is not None or not len(split):
        return
    count = min(max(2, math.ceil(_VALUES_AT_A_LEVEL / math.prod(model.encoded_shape))), _MOST_SAMPLES)
    few = split.evenly_spaced(count)
    others = _alternatives(model.preconditioning)

    def measure() -> Tensor:
        extractor.encode_once(few)
        return extractor.ranks.on_writer(lambda: _Trial(extractor, model, few).errors(list(others.values())))

    own, *errors = extractor.remembered("errors by preconditioning", few, measure).tolist()
    best = min(errors)
    if best < _DENOISES and best < _CLEARLY_LOWER * own:
        names = [name for name, error in zip(others, errors, strict=True) if error <= _AS_GOOD * best]
        raise InputError(
            f"{model.provenance.name} was not trained with the preconditioning that it was given: use "
            f"{' or '.join(names)}. Its denoising error is then {best:.2g}, and now {own:.3g}, where 1 needs no "
            "network. To insist, set check_convention to false"
        )


def _alternatives(own: Preconditioning) -> dict[str, Preconditioning]:
    """By the words that suggest each. A discrete model keeps its own schedule."""
    found = {name: named_preconditioning(name) for name in PRECONDITIONINGS}
    found["sit with time_scale 1000"] = named_preconditioning("sit", time_scale=1000)
    discrete = own if isinstance(own, DDPM) else found["ddpm"]
    assert isinstance(discrete, DDPM)
    for prediction in PREDICTIONS:
        if prediction != discrete.prediction:
            found[f"DDPM(betas, {prediction!r}), which is a scheduler's prediction_type"] = DDPM(
                discrete.betas, prediction
            )
    return found


class _Trial:
    """The same noisy samples for every preconditioning."""

    def __init__(self, extractor: Extractor, model: NetworkDenoiser, split: Split) -> None:
        self.own = model.preconditioning
        self.network = extractor.model()
        self.clean = extractor.encoded(split, slice(None))
        self.condition = extractor.conditions.of_samples(split, slice(None))
        self.variance = max(float(self.clean.var()), 1e-4)
        self.sigmas = sorted({model.levels.nearest(level * math.sqrt(self.variance)) for level in _LEVELS})
        self.noise = sample_noise(split.index, self.clean.shape[1:], "convention").to(self.clean)

    def errors(self, others: list[Preconditioning]) -> Tensor:
        """The model's own, then each other's. Those are infinite if there is no reason to try them."""
        own = self._error(self.own)
        if own < _PLAINLY_DENOISES:
            return torch.tensor([own, *[math.inf] * len(others)])
        with _checked_lookups(self.network.encoder):
            return torch.tensor([own, *map(self._error_if_it_runs, others)])

    def _error_if_it_runs(self, preconditioning: Preconditioning) -> float:
        try:
            return self._error(preconditioning)
        except Exception:  # a network may refuse a time that it was never meant to get
            return math.inf

    def _error(self, preconditioning: Preconditioning) -> float:
        """The geometric mean over the levels, relative to shrinking each value towards the mean of all."""
        mean = self.clean.mean()
        ratios = []
        for sigma in self.sigmas:
            noisy = self.clean + sigma * self.noise
            shrunk = mean + (noisy - mean) * self.variance / (self.variance + sigma**2)
            estimate = self.network.denoise_as(preconditioning, noisy, sigma, self.condition)
            ratios.append((estimate - self.clean).square().mean() / (shrunk - self.clean).square().mean())
        return float(torch.stack(ratios).log().mean().exp().nan_to_num(math.inf, math.inf))


@contextmanager
def _checked_lookups(model: nn.Module) -> Iterator[None]:
    """On a GPU, a row outside a table of timesteps would not raise, but end the process."""

    def check(table: nn.Embedding, inputs: Any) -> None:
        if any(rows.min() < 0 or rows.max() >= table.num_embeddings for rows in inputs):
            raise IndexError("no such row")

    with ExitStack() as hooks:
        for table in model.modules():
            if isinstance(table, nn.Embedding):
                hooks.enter_context(table.register_forward_pre_hook(check))
        yield
