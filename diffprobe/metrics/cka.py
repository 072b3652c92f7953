"""Linear centred kernel alignment, from the unbiased HSIC of Song et al. (2012)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.metrics.base import Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.reference_level import AgainstReference
from diffprobe.metrics.uncertainty import (
    Estimate,
    from_influence,
    pair_noise,
    rows_for_pair_variance,
    skewed,
    variance_of_mean,
)


@dataclass(frozen=True)
class _CentredKernel:
    """The U-centred inner products of N samples. Off the diagonal they are `left @ right.T`, which is never formed."""

    left: Tensor
    right: Tensor

    @classmethod
    def of(cls, x: Tensor) -> "_CentredKernel":
        count = len(x)
        x = x.double() - x.double().mean(0)
        squares = x.square().sum(1, keepdim=True)
        offset = (squares - squares.sum() / (2 * (count - 1))) / (count - 2)
        ones = torch.ones_like(offset)
        return cls(torch.cat([x, offset, ones], 1), torch.cat([x, ones, offset], 1))

    def diagonal(self) -> Tensor:
        return (self.left * self.right).sum(1)

    def some_pairs(self) -> Tensor:
        """The entries above the diagonal, among a few evenly spaced rows."""
        rows = rows_for_pair_variance(len(self.left))
        block = self.left[rows] @ self.right[rows].T
        return block[torch.ones_like(block, dtype=torch.bool).triu(1)]


def _hsic_rows(k: _CentredKernel, m: _CentredKernel) -> Tensor:
    """(N,): each sample's mean over the others of the two kernels' product. Their mean is the HSIC."""
    sums = (torch.linalg.multi_dot([k.left, k.right.T, m.right]) * m.left).sum(1)
    return (sums - k.diagonal() * m.diagonal()) / (len(sums) - 3)


def linear_cka(a: Tensor, b: Tensor) -> Estimate:
    """For a (N, C) and b (N, D): 1 if one is a rotation of the other, and about 0 if they are unrelated."""
    k = _CentredKernel.of(a)
    m = _CentredKernel.of(b)
    rows = [_hsic_rows(k, m), _hsic_rows(k, k), _hsic_rows(m, m)]
    across, within_a, within_b = (float(part.mean()) for part in rows)
    if min(within_a, within_b) <= 0:  # constant features
        return from_influence(0.0, torch.zeros(len(a)))
    scale = math.sqrt(within_a * within_b)
    value = across / scale

    def linearised(ab: Tensor, aa: Tensor, bb: Tensor) -> Tensor:
        return ab / scale - value / 2 * (aa / within_a + bb / within_b)

    influence = 2 * linearised(*rows)
    pairs_a = k.some_pairs()
    pairs_b = m.some_pairs()
    noise = pair_noise(len(a), float(linearised(pairs_a * pairs_b, pairs_a.square(), pairs_b.square()).var()))
    variance = max(variance_of_mean(influence) - noise, noise)
    growth = (variance - noise) / max(value, math.sqrt(noise)) if noise else 0.0
    return skewed(from_influence(value, influence, variance), growth * (1 - 2 * value))


class CKA(AgainstReference):
    """Linear centred kernel alignment with the test features at another level.

    Args:
        reference_sigma: That level. By default the valid one nearest 0.06.
    """

    name = "cka"
    label = "CKA with the reference level"

    def score(self, context: MetricContext, test: Tensor, reference: Tensor) -> Score:
        return Score(linear_cka(test, reference))
