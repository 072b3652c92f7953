"""Each metric of a sweep: what it reads, and how it turns that into a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from diffprobe.evaluation.setting import Setting
from diffprobe.metrics.csnr import csnr
from diffprobe.metrics.distances import linear_cka, sliced_wasserstein, unit_directions
from diffprobe.metrics.icr import icr
from diffprobe.metrics.probes import Classifier, knn_probe, linear_probe, mlp_probe
from diffprobe.metrics.uncertainty import Estimate, jackknife, proportion


@dataclass(frozen=True)
class Votes:
    """A classifier's logits for the test split and for the held-out training rows `held`."""

    test: Tensor
    held: Tensor
    held_logits: Tensor


@dataclass(frozen=True)
class Score:
    """`validation` comes from the training split alone, so it may choose a level, layer or checkpoint."""

    estimate: Estimate
    validation: Estimate | None = None
    c: float | None = None
    votes: Votes | None = None


def accuracy(setting: Setting, votes: Votes, c: float | None = None) -> Score:
    hits = setting.present[votes.test.argmax(1)] == setting.splits["test"].targets
    held_hits = votes.held_logits.argmax(1) == setting.train_labels[votes.held]
    return Score(proportion(hits), proportion(held_hits) if len(held_hits) else None, c, votes)


def _classified(setting: Setting, classifier: Classifier, test: Tensor) -> Score:
    votes = Votes(classifier.logits(test).cpu(), classifier.held.cpu(), classifier.held_logits.cpu())
    return accuracy(setting, votes, classifier.c)


def _labels(setting: Setting) -> tuple[Tensor, int]:
    return setting.train_labels.to(setting.ranks.device), len(setting.present)


def _probe(setting: Setting, train: Tensor, test: Tensor) -> Score:
    return _classified(setting, linear_probe(train, *_labels(setting), setting.seed), test)


def _knn(setting: Setting, train: Tensor, test: Tensor) -> Score:
    return _classified(setting, knn_probe(train, *_labels(setting)), test)


def _posterior_probe(setting: Setting, train: Tensor, test: Tensor) -> Score:
    return _classified(setting, mlp_probe(train.flatten(1), *_labels(setting), setting.seed), test.flatten(1))


def _csnr(setting: Setting, test: Tensor) -> Score:
    return Score(csnr(test.flatten(1), setting.splits["test"].targets, setting.bases))


def _swd(setting: Setting, test: Tensor, reference: Tensor) -> Score:
    directions = unit_directions(test.shape[1], seed=setting.seed)
    return Score(jackknife(lambda rows: sliced_wasserstein(test[rows], reference[rows], directions), len(test)))


def _cka(setting: Setting, test: Tensor, reference: Tensor) -> Score:
    return Score(jackknife(lambda rows: linear_cka(test[rows], reference[rows]), len(test)))


def _icr(setting: Setting, *views: Tensor) -> Score:
    stacked = torch.stack(views)
    estimate = jackknife(lambda rows: icr(stacked[:, rows]), stacked.shape[1])
    return Score(estimate, estimate)


@dataclass(frozen=True)
class Metric:
    """`score` gets the setting, then one array for each of `reads`: a layer's features, or the posterior."""

    score: Callable[..., Score]
    reads: tuple[Literal["train", "test", "reference", "views"], ...]
    posterior: bool = False
    labelled: bool = True


METRICS = {
    "probe_accuracy": Metric(_probe, ("train", "test")),
    "knn_accuracy": Metric(_knn, ("train", "test")),
    "posterior_accuracy": Metric(_posterior_probe, ("train", "test"), posterior=True),
    "csnr": Metric(_csnr, ("test",), posterior=True),
    "swd": Metric(_swd, ("test", "reference"), labelled=False),
    "cka": Metric(_cka, ("test", "reference"), labelled=False),
    "icr": Metric(_icr, ("views",), labelled=False),
}
# These two span levels, so the sweep computes them after the others.
ENSEMBLE, GENERALIZATION = "ensemble_accuracy", "generalization_score"
