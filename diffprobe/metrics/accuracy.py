"""The accuracy of a probe on the features or the posterior, and of an ensemble over levels."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from diffprobe.errors import require_count
from diffprobe.metrics.base import ClosedForm, CurveMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.probes import Classifier, knn_probe, linear_probe, mlp_probe
from diffprobe.metrics.probing import Predictions, ProbeMetric, Training
from diffprobe.theory import Mixture


def hits(logits: Tensor, labels: Tensor) -> Tensor:
    """For logits (N, classes) and labels (N,): whether each sample's highest logit is its class."""
    return logits.argmax(1) == labels


class _ClassifierAccuracy(ProbeMetric):
    is_share = True
    revision = 2

    def per_sample(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return hits(outputs, labels)


class ProbeAccuracy(_ClassifierAccuracy):
    """Multinomial logistic regression on standardised features."""

    name = "probe_accuracy"
    label = "Probe accuracy"

    def fit(self, context: MetricContext, train: Training) -> Classifier:
        return linear_probe(train.features, train.labels, context.class_count, context.seed, groups=train.groups)

    def closed_form(self, mixture: Mixture, sigma: float, noisy: bool) -> ClosedForm:
        return ClosedForm("bayes", mixture.bayes_accuracy(sigma if noisy else 0.0))


class KnnAccuracy(_ClassifierAccuracy):
    """A vote of the nearest training samples."""

    name = "knn_accuracy"
    label = "k-NN accuracy"

    def fit(self, context: MetricContext, train: Training) -> Classifier:
        return knn_probe(train.features, train.labels, context.class_count)


class PosteriorAccuracy(_ClassifierAccuracy):
    """A two-layer network on the posterior."""

    name = "posterior_accuracy"
    label = "Posterior accuracy"
    reads_posterior = True

    def fit(self, context: MetricContext, train: Training) -> Classifier:
        return mlp_probe(train.features, train.labels, context.class_count, context.seed, groups=train.groups)


@dataclass
class EnsembleAccuracy(CurveMetric):
    """The mean logits of the linear probes at neighbouring levels.

    Args:
        ensemble_width: How many levels are averaged. At the ends of the grid there are fewer.
    """

    ensemble_width: int = 3

    name = "ensemble_accuracy"
    label = "Ensemble accuracy"
    is_share = True
    needs_labels = True
    needs_denoiser = True
    revision = 2
    member: ClassVar[ProbeAccuracy] = ProbeAccuracy()  # type: ignore[misc]

    def __post_init__(self) -> None:
        require_count(ensemble_width=self.ensemble_width)

    def can_choose(self, context: MetricContext) -> bool:
        return self.member.can_choose(context)

    def combine(self, context: MetricContext, scores: list[Score]) -> list[Score]:
        combined = []
        for level in range(len(scores)):
            first = level - self.ensemble_width // 2
            voters: list[Predictions] = [score.details for score in scores[max(first, 0) : first + self.ensemble_width]]
            test_logits = torch.stack([voter.test for voter in voters]).mean(0)
            aside = [voter.aside for voter in voters if voter.aside is not None]
            aside_logits = torch.stack(aside).mean(0) if aside else None
            combined.append(self.member.score_predictions(context, Predictions(test_logits, aside_logits)))
        return combined
