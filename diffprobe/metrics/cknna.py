"""Centred kernel nearest-neighbour alignment (Huh et al., 2024), without any N x N matrix."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import Split
from diffprobe.datasets.choosing import part_of_test
from diffprobe.errors import InputError
from diffprobe.metrics.base import Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.reference_network import DEFAULT_ENCODER, EncoderLike, ReferenceNetwork, encoder_name
from diffprobe.metrics.uncertainty import Estimate, from_influence
from diffprobe.runtime.extraction import ForwardPass
from diffprobe.workarounds.products import inner_products

NEIGHBOURS = 10
_CLAMPED_QUANTILE = 0.95
_EPSILON = 1e-6
_MOST_VALUES = 2**23
_FEWEST_SAMPLES = 2 * NEIGHBOURS
_MOST_TRAINING_SAMPLES = 10000


@dataclass(frozen=True)
class Neighbours:
    """The `rows` (N, K) of each sample's nearest others, and their cosine `similarity` (N, K)."""

    rows: Tensor
    similarity: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "Neighbours":
        """From (N, D), with its outliers clamped."""
        parts = features.split(max(1, _MOST_VALUES // features.shape[1]))
        limit = torch.cat([part.abs().quantile(_CLAMPED_QUANTILE, dim=1) for part in parts]).mean()
        x = F.normalize(features.clamp(-limit, limit))
        step = max(32, _MOST_VALUES // len(x))
        found = []
        for start in range(0, len(x), step):
            kernel = inner_products(x[start : start + step], x)
            kernel.diagonal(start).fill_(-math.inf)
            found.append(kernel.topk(NEIGHBOURS))
        return cls(torch.cat([part.indices for part in found]).cpu(), torch.cat([part.values for part in found]).cpu())


def _hsic_rows(a: Neighbours, b: Neighbours) -> Tensor:
    """(N,), whose mean is the unbiased HSIC of the two kernels, each zero except at the neighbours that both have."""
    count = len(a.rows)
    is_same = a.rows[:, :, None] == b.rows[:, None, :]
    k = a.similarity.double() * is_same.any(2)
    m = (b.similarity.double()[:, None, :] * is_same).sum(2)
    # Both are (N, K) and belong to the columns a.rows. Entry (i, j) of m's transpose is found in row j.
    points_back = a.rows[a.rows] == torch.arange(count)[:, None, None]
    m_transposed = (m[a.rows] * points_back).sum(2)
    k_column_sums = k.new_zeros(count).index_add_(0, a.rows.flatten(), k.flatten())
    trace = (k * m_transposed).sum(1)
    of_sums = k.sum(1) * m.sum() / ((count - 1) * (count - 2))
    of_products = 2 * k_column_sums * m.sum(1) / (count - 2)
    return (trace + of_sums - of_products) / (count - 3)


def alignment(a: Neighbours, b: Neighbours, is_counted: Tensor | None = None) -> Estimate:
    """CKNNA. With `is_counted` (N,), only those samples are scored, but their neighbours are still among all N."""
    if is_counted is None:
        is_counted = torch.ones(len(a.rows), dtype=torch.bool)
    count = int(is_counted.sum())
    rows = [_hsic_rows(*pair) * is_counted for pair in ((a, b), (a, a), (b, b))]
    across, within_a, within_b = (float(part.sum()) / count for part in rows)
    if min(within_a, within_b) <= 0:  # constant features, or hardly more samples than neighbours
        return replace(from_influence(0.0, torch.zeros(len(a.rows))), count=count)
    scale = math.sqrt(within_a * within_b) + _EPSILON
    value = across / scale
    influence = rows[0] / scale - value / 2 * (rows[1] / within_a + rows[2] / within_b)
    variance = _variance_among_neighbours(influence, a, b) / count**2
    return replace(from_influence(value, influence, variance), count=count)


def _variance_among_neighbours(influence: Tensor, a: Neighbours, b: Neighbours) -> float:
    """Of the sum of (N,). A pair counts for both its samples, so neighbours vary together."""
    count = len(influence)
    own = torch.arange(count)[:, None]
    others = torch.cat([a.rows, b.rows], 1)
    pairs = (torch.minimum(own, others) * count + torch.maximum(own, others)).unique()
    alone = float(influence.square().sum())
    return alone + max(2 * float(influence[pairs // count] @ influence[pairs % count]), 0)


def cknna(a: Tensor, b: Tensor) -> Estimate:
    """For features (N, C) and (N, D): 1 if each sample has the same nearest neighbours in both, and 0 if none."""
    return alignment(Neighbours.of(a), Neighbours.of(b))


@dataclass
class CKNNA(CellMetric):
    """Alignment with a pretrained encoder on the test images, or on training images if there are none.

    Args:
        encoder: The reference. The mean over its last layer's positions is taken.
    """

    encoder: EncoderLike = DEFAULT_ENCODER

    name = "cknna"
    label = "CKNNA with the encoder"
    reads = ()

    def options(self) -> dict[str, float | str | None]:
        return {"encoder": encoder_name(self.encoder)}

    def columns(self, context: MetricContext) -> dict[str, str]:
        return {"encoder_weights": ReferenceNetwork.of(self.encoder, context).weights, "split": _split(context).role}

    def check(self, context: MetricContext) -> None:
        super().check(context)
        if len(_split(context)) < _FEWEST_SAMPLES:
            raise InputError(f"{self.name} needs {_FEWEST_SAMPLES} or more {_split(context).role} samples")
        ReferenceNetwork.of(self.encoder, context)

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        return [ForwardPass(_split(context), cell.sigma, cell.input == "noisy")]

    def prepare(self, context: MetricContext) -> None:
        self._reference(context)

    def score(self, context: MetricContext, features: Tensor) -> Score:
        own = Neighbours.of(features)
        reference = self._reference(context)
        estimate = alignment(own, reference)
        if not len(context.samples.test):
            return Score(estimate, validation=estimate, chosen_on="training")
        choosers = part_of_test(context.samples.test)
        assert choosers.in_test is not None
        validation = alignment(own, reference, choosers.in_test)
        rest = alignment(own, reference, ~choosers.in_test)
        return Score(estimate, validation=validation, chosen_on=choosers.source, if_chosen=rest)

    def _reference(self, context: MetricContext) -> Neighbours:
        def find() -> Neighbours:
            features = ReferenceNetwork.of(self.encoder, context).features(_split(context))
            return Neighbours.of(features.to(context.device))

        return context.remember(("reference neighbours", self.encoder), find)


def _split(context: MetricContext) -> Split:
    samples = context.samples
    if len(samples.test):
        return samples.test
    return samples.unlabelled(min(len(samples.train), _MOST_TRAINING_SAMPLES))
