"""How much better a probe does on the samples that the model was trained on than on new ones."""

from functools import partial

import torch
from torch import Tensor

from diffprobe.datasets.choosing import Aside, set_aside
from diffprobe.datasets.training_data import require_training_data
from diffprobe.errors import InputError
from diffprobe.metrics.accuracy import ProbeAccuracy, hits
from diffprobe.metrics.base import Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.probing import Training
from diffprobe.metrics.uncertainty import Estimate, around, resampled_means
from diffprobe.runtime.extraction import ForwardPass

_FEWEST_SAMPLES = 4


def accuracy_gap(seen_hits: Tensor, seen_labels: Tensor, test_hits: Tensor, test_labels: Tensor) -> Estimate:
    """The accuracy on (N,) seen samples less that on (M,) test samples, with the classes weighted alike in both.

    Without the weights, a balanced training subset would differ from an unbalanced test split by that alone.
    """
    classes = int(max(seen_labels.max(), test_labels.max())) + 1
    seen_counts = seen_labels.bincount(minlength=classes).double()
    test_counts = test_labels.bincount(minlength=classes).double()
    shares = test_counts * (seen_counts > 0)
    shares /= shares.sum()
    gap = variance = 0.0
    deviations = []
    for sign, correct, labels, counts in (
        (1, seen_hits, seen_labels, seen_counts),
        (-1, test_hits, test_labels, test_counts),
    ):
        weights = (shares / counts)[labels]
        accuracy = float(weights @ correct.double())
        gap += sign * accuracy
        variance += _variance(correct, labels, weights, counts)
        deviations.append(sign * resampled_means(len(labels) * weights * (correct.double() - accuracy)))
    degrees = len(seen_hits) + len(test_hits) - 2
    # Equal counts share their resamples. The two groups are unrelated, so one takes them in reverse.
    return around(gap, len(test_hits), deviations[0] + deviations[1][::-1], variance, degrees)


def _variance(correct: Tensor, labels: Tensor, weights: Tensor, counts: Tensor) -> float:
    """Within the classes. As in Agresti and Caffo's interval, one hit and one miss are added among them all."""
    added = 1 / int((counts > 0).sum())
    rate = (labels.bincount(correct.double(), minlength=len(counts)) + added) / (counts + 2 * added)
    within = rate * (1 - rate) * counts / (counts - 1)
    overall = (correct.sum() + 1) / (len(correct) + 2)
    return float(weights.square() @ torch.where(counts > 1, within, overall * (1 - overall))[labels])


class SeenGap(CellMetric):
    """Memorization, by level and layer and with no sampling. One probe scores both sides, and learns from neither.

    A model that does not record its data is taken to have seen the training split.
    """

    name = "seen_gap"
    label = "Accuracy on seen minus new samples"
    lower_is_better = True
    is_share = True
    needs_labels = True

    def can_choose(self, context: MetricContext) -> bool:
        return False

    def check(self, context: MetricContext) -> None:
        super().check(context)
        data = context.samples.data
        if data.origin is not None:
            raise InputError(
                f"seen_gap needs a probe on the model's training data, {data.origin.name}, not on {data.name}"
            )
        require_training_data(context.extractor.encoder, data, self.name)
        if len(self._seen(context).split) < _FEWEST_SAMPLES:
            raise InputError(
                f"seen_gap needs {_FEWEST_SAMPLES} or more labelled samples that the model saw and the probe can spare"
            )

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        seen = ForwardPass(self._seen(context).split, cell.sigma, cell.input == "noisy")
        return [*super().passes(context, cell), seen]

    def score(self, context: MetricContext, train: Tensor, test: Tensor, seen: Tensor) -> Score:
        aside = self._seen(context)
        probe = ProbeAccuracy().fit(context, Training.of(context, train).without(aside))
        seen_labels = context.samples.labels_of(aside.split)
        test_labels = context.samples.test_labels
        seen_hits = hits(probe(seen).cpu(), seen_labels)
        test_hits = hits(probe(test).cpu(), test_labels)
        return Score(accuracy_gap(seen_hits, seen_labels, test_hits, test_labels), probe_c=probe.c)

    def _seen(self, context: MetricContext) -> Aside:
        return context.remember("seen samples", partial(set_aside, context.samples, context.samples.data.seen))
