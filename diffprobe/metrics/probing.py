"""Metrics that fit something to labelled training samples, and so can choose a level, a layer or a checkpoint."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from diffprobe.datasets.choosing import Aside
from diffprobe.errors import InputError
from diffprobe.metrics.base import NOTHING_CHOOSES, Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.uncertainty import Estimate, mean_of, proportion, resampled_means
from diffprobe.runtime.extraction import ForwardPass

Predictor = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Training:
    """`features` (N, D) with their `labels` (N,). Samples with the same number in `groups` (N,) are copies."""

    features: Tensor
    labels: Tensor
    groups: Tensor

    @classmethod
    def of(cls, context: MetricContext, features: Tensor) -> "Training":
        return cls(features, context.train_labels, context.samples.train.groups)

    def without(self, aside: Aside) -> "Training":
        if not aside.in_train.any():
            return self
        kept = ~aside.in_train
        return Training(self.features[kept], self.labels[kept], self.groups[kept])


@dataclass(frozen=True)
class Predictions:
    """A probe's outputs for the test split, and for the choosing samples if those lie aside."""

    test: Tensor
    aside: Tensor | None


class ProbeMetric(CellMetric):
    """The mean over the test split of what a probe achieves on each sample. Implement `fit` and `per_sample`.

    It is scored on the samples that choose as well, and keeps those out of the probe and of the reported value.
    """

    needs_labels = True
    is_probe = True

    @abstractmethod
    def fit(self, context: MetricContext, train: Training) -> Predictor:
        """Returns a function from features (M, D) to outputs (M, ...)."""

    @abstractmethod
    def per_sample(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """(M,): a number for each sample, or whether it is a hit. The arguments are on the CPU."""

    def can_choose(self, context: MetricContext) -> bool:
        return context.choosers is not None

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        splits = [context.samples.train, context.samples.test]
        if context.choosers and context.choosers.aside:
            splits.append(context.choosers.aside.split)
        return [ForwardPass(split, cell.sigma, cell.input == "noisy") for split in splits]

    def score(self, context: MetricContext, train: Tensor, test: Tensor, aside: Tensor | None = None) -> Score:
        training = Training.of(context, train)
        predict = self.fit(context, training)
        aside_outputs = None
        if aside is not None and context.choosers and context.choosers.aside:
            unseen = training.without(context.choosers.aside)
            aside_outputs = (predict if unseen is training else self.fit(context, unseen))(aside).cpu()
        score = self.score_predictions(context, Predictions(predict(test).cpu(), aside_outputs))
        return replace(score, probe_c=getattr(predict, "c", None))

    def score_predictions(self, context: MetricContext, predictions: Predictions) -> Score:
        values = self.per_sample(predictions.test, context.samples.test_labels)
        if values.shape != (len(predictions.test),):
            raise InputError(
                f"per_sample of {self.name} must give one value for each sample, not {tuple(values.shape)}"
            )
        score = Score(_mean(values), chosen_on=NOTHING_CHOOSES, details=predictions)
        choosers = context.choosers
        if choosers and choosers.in_test is not None:
            rest = _mean_of_part(values, ~choosers.in_test)
            return replace(score, validation=_mean(values[choosers.in_test]), chosen_on=choosers.source, if_chosen=rest)
        if choosers and choosers.aside and predictions.aside is not None:
            on_aside = self.per_sample(predictions.aside, context.samples.labels_of(choosers.aside.split))
            return replace(score, validation=_mean(on_aside), chosen_on=choosers.source)
        return score


def _mean(values: Tensor) -> Estimate:
    return proportion(values) if values.dtype == torch.bool else mean_of(values)


def _mean_of_part(values: Tensor, is_counted: Tensor) -> Estimate:
    """Its replicates resample the whole split, so that they are paired with those of any other value on it."""
    return replace(
        _mean(values[is_counted]), replicates=resampled_means(values * is_counted) / resampled_means(is_counted)
    )
