"""How far the features at one level lie from those at a reference level."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.metrics.base import Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.uncertainty import jackknife
from diffprobe.randomness import stream
from diffprobe.runtime.extraction import ForwardPass
from diffprobe.workarounds.products import inner_products

DEFAULT_REFERENCE_SIGMA = 0.06


def unit_directions(dimension: int, count: int = 512, seed: int = 0) -> Tensor:
    return F.normalize(torch.randn(count, dimension, generator=stream(seed, "directions")))


def sliced_wasserstein(a: Tensor, b: Tensor, directions: Tensor) -> float:
    """The mean over `directions` (P, D) of the squared 2-Wasserstein distance between a and b, both (N, D)."""
    gaps = _sorted_projections(a, directions).sub_(_sorted_projections(b, directions))
    return float(gaps.square_().mean(1).double().mean())


def _sorted_projections(x: Tensor, directions: Tensor) -> Tensor:
    projections = inner_products(directions.to(x), x)
    if x.is_cpu:  # numpy's sort is the faster there
        return torch.from_numpy(np.sort(projections.numpy()))
    return projections.sort().values


def linear_cka(a: Tensor, b: Tensor) -> float:
    """Centred kernel alignment of a (N, C) and b (N, D): 1 if one is a rotation of the other, 0 if constant."""
    a = a.double() - a.double().mean(0)
    b = b.double() - b.double().mean(0)
    scale = (a.T @ a).norm() * (b.T @ b).norm()
    return float((a.T @ b).square().sum() / scale) if scale > 0 else 0.0


@dataclass
class _AgainstReference(CellMetric):
    reference_sigma: float | None = None

    needs_denoiser = True
    reads = ("test",)

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        levels = context.denoiser.levels
        if self.reference_sigma is None:
            reference = levels.nearest(DEFAULT_REFERENCE_SIGMA)
        else:
            reference = levels.check(self.reference_sigma)
        return [ForwardPass(context.samples.test, sigma, cell.input == "noisy") for sigma in (cell.sigma, reference)]


class SWD(_AgainstReference):
    """The sliced Wasserstein distance to the test features at another level.

    Args:
        reference_sigma: That level. By default the valid one nearest 0.06.
    """

    name = "swd"
    label = "SWD to the reference level"
    lower_is_better = True

    def score(self, context: MetricContext, test: Tensor, reference: Tensor) -> Score:
        directions = unit_directions(test.shape[1], seed=context.seed)
        return Score(jackknife(lambda rows: sliced_wasserstein(test[rows], reference[rows], directions), len(test)))


class CKA(_AgainstReference):
    """Linear centred kernel alignment with the test features at another level.

    Args:
        reference_sigma: That level. By default the valid one nearest 0.06.
    """

    name = "cka"
    label = "CKA with the reference level"

    def score(self, context: MetricContext, test: Tensor, reference: Tensor) -> Score:
        return Score(jackknife(lambda rows: linear_cka(test[rows], reference[rows]), len(test)))
