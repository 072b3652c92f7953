"""The accuracy of a probe on the features or the posterior, and of an ensemble over levels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.errors import require_count
from diffprobe.metrics.base import CellMetric, ClosedForm, CurveMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.probes import Classifier, knn_probe, linear_probe, mlp_probe
from diffprobe.metrics.uncertainty import Estimate, proportion
from diffprobe.theory import Mixture


@dataclass(frozen=True)
class Votes:
    """A classifier's logits for the test split, and for the training rows `held` that it did not learn from."""

    test_logits: Tensor
    held: Tensor
    held_logits: Tensor


def hits(logits: Tensor, labels: Tensor) -> Tensor:
    """For logits (N, classes) and labels (N,): whether each sample's highest logit is its class."""
    return logits.argmax(1) == labels


def accuracy(logits: Tensor, labels: Tensor) -> Estimate:
    return proportion(hits(logits, labels))


def _score_votes(context: MetricContext, votes: Votes, probe_c: float | None = None) -> Score:
    samples = context.samples
    validation = accuracy(votes.held_logits, samples.train_labels[votes.held]) if len(votes.held) else None
    return Score(accuracy(votes.test_logits, samples.test_labels), validation, probe_c, details=votes)


class _ClassifierAccuracy(CellMetric):
    is_share = True
    needs_labels = True

    def fit(self, context: MetricContext, train: Tensor) -> Classifier:
        raise NotImplementedError

    def score(self, context: MetricContext, train: Tensor, test: Tensor) -> Score:
        classifier = self.fit(context, train)
        votes = Votes(classifier.logits(test).cpu(), classifier.held.cpu(), classifier.held_logits.cpu())
        return _score_votes(context, votes, classifier.c)


class ProbeAccuracy(_ClassifierAccuracy):
    """Multinomial logistic regression on standardised features."""

    name = "probe_accuracy"
    label = "Probe accuracy"

    def fit(self, context: MetricContext, train: Tensor) -> Classifier:
        return linear_probe(train, context.train_labels, context.class_count, context.seed)

    def closed_form(self, mixture: Mixture, sigma: float, noisy: bool) -> ClosedForm:
        return ClosedForm("bayes", mixture.bayes_accuracy(sigma if noisy else 0.0))


class KnnAccuracy(_ClassifierAccuracy):
    """A vote of the nearest training samples."""

    name = "knn_accuracy"
    label = "k-NN accuracy"

    def fit(self, context: MetricContext, train: Tensor) -> Classifier:
        return knn_probe(train, context.train_labels, context.class_count)


class PosteriorAccuracy(_ClassifierAccuracy):
    """A two-layer network on the posterior."""

    name = "posterior_accuracy"
    label = "Posterior accuracy"
    reads_posterior = True

    def fit(self, context: MetricContext, train: Tensor) -> Classifier:
        return mlp_probe(train, context.train_labels, context.class_count, context.seed)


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
    member = ProbeAccuracy()

    def __post_init__(self) -> None:
        require_count(ensemble_width=self.ensemble_width)

    def combine(self, context: MetricContext, scores: list[Score]) -> list[Score]:
        combined = []
        for level in range(len(scores)):
            first = level - self.ensemble_width // 2
            voters: list[Votes] = [score.details for score in scores[max(first, 0) : first + self.ensemble_width]]
            test_logits = torch.stack([voter.test_logits for voter in voters]).mean(0)
            held_logits = torch.stack([voter.held_logits for voter in voters]).mean(0)
            combined.append(_score_votes(context, Votes(test_logits, voters[0].held, held_logits)))
        return combined
