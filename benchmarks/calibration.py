"""Simulations with a known truth: how often each interval covers it, and how often a level curve is given a shape.

Run it with `make calibration`. Each case makes one level's estimate from `latent` (COUNT, width), the part of the
samples that all levels share.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import cache, wraps

import numpy as np
import torch
from torch import Tensor

from diffprobe.metrics import Estimate, jackknife, mean_of, proportion
from diffprobe.metrics.cka import linear_cka
from diffprobe.metrics.cknna import cknna
from diffprobe.metrics.csnr import subspace_energies
from diffprobe.metrics.distances import frechet_distance, kernel_distance
from diffprobe.metrics.icr import RIDGE, icr, views_needed
from diffprobe.metrics.iou import mean_iou
from diffprobe.metrics.seen_gap import accuracy_gap
from diffprobe.metrics.swd import sliced_wasserstein, unit_directions
from diffprobe.metrics.uncertainty import ratio_of_means
from diffprobe.randomness import keyed
from diffprobe.results.shapes import describe_curve

COUNT = 1000
LEVELS = 10
_DRAWS_FOR_A_MEAN = 200
Trial = tuple[Estimate, float]
Case = Callable[[Tensor], Trial]


def _at_a_level(latent: Tensor, correlation: float = 0.8) -> Tensor:
    """Standard normal, like `latent`, and correlated with it."""
    return correlation * latent + math.sqrt(1 - correlation**2) * torch.randn_like(latent)


def _spectrum(width: int) -> Tensor:
    """Variances that fall as those of real features do."""
    return 1 / torch.arange(1, width + 1)


def _hits(latent: Tensor, margin: float) -> tuple[Tensor, float]:
    """Those of the best linear classifier for two Gaussian classes that lie 2 x `margin` apart, and its accuracy."""
    along = _at_a_level(latent).sum(1) / math.sqrt(latent.shape[1])
    return along + margin > 0, float(torch.special.ndtr(torch.tensor(margin)))


def accuracy(latent: Tensor) -> Trial:
    hits, truth = _hits(latent, 0.7)
    return proportion(hits), truth


def seen_gap(latent: Tensor) -> Trial:
    labels = torch.arange(COUNT) % 10
    seen, of_seen = _hits(latent[:400], 1.2)
    new, of_new = _hits(latent[400:], 0.6)
    return accuracy_gap(seen, labels[:400], new, labels[400:]), of_seen - of_new


def csnr(latent: Tensor) -> Trial:
    """Two classes, each with standard deviation 1 in its half of the space and 0.2 in the other."""
    width = latent.shape[1]
    labels = torch.arange(COUNT) % 2
    bases = torch.eye(width).view(2, width // 2, width).mT
    is_own = torch.arange(width) // (width // 2) == labels[:, None]
    return ratio_of_means(*subspace_energies(_at_a_level(latent) * torch.where(is_own, 1, 0.2), labels, bases)), 25


def _icr(latent: Tensor, shared: Tensor) -> Trial:
    """The views' noise has variance 1 on average, and more for some images than for others."""
    width = latent.shape[1]
    strength = (0.5 + torch.special.ndtr(latent[:, :1].roll(1, 0))).sqrt()
    views = latent * shared.sqrt() + strength * torch.randn(views_needed(COUNT, width, 2), COUNT, width)
    eigenvalues = (shared + 0.5) / (0.5 + RIDGE * (shared + 1))
    return icr(views, 2), 1 / (1 + float(eigenvalues.mean()))


def icr_even(latent: Tensor) -> Trial:
    return _icr(latent, torch.ones(latent.shape[1]))


def icr_falling(latent: Tensor) -> Trial:
    return _icr(latent, 20 * _spectrum(latent.shape[1]))


def cka_even(latent: Tensor) -> Trial:
    return linear_cka(_at_a_level(latent, 0.6), latent), 0.6**2


def cka_falling(latent: Tensor) -> Trial:
    scale = _spectrum(latent.shape[1]).sqrt()
    return linear_cka(_at_a_level(latent, 0.9) * scale, latent * scale), 0.9**2


@cache
def _directions(width: int) -> Tensor:
    return unit_directions(width)


def swd_far(latent: Tensor) -> Trial:
    return sliced_wasserstein(1.5 * _at_a_level(latent) + 0.3, latent, _directions(latent.shape[1])), 0.5**2 + 0.3**2


def swd_near(latent: Tensor) -> Trial:
    return sliced_wasserstein(_at_a_level(latent, 0.0) + 0.1, latent, _directions(latent.shape[1])), 0.1**2


def own_mean(latent: Tensor) -> Trial:
    return mean_of(_at_a_level(latent).square().mean(1)), 1


def own_jackknife(latent: Tensor) -> Trial:
    """The standard deviation of all the features' values."""
    squares = _at_a_level(latent).square().mean(1)
    return jackknife(lambda rows: float(squares[rows].mean().sqrt()), COUNT), 1


def _with_mean_as_truth(measure: Callable[[Tensor], Estimate]) -> Case:
    """For a number that depends on the sample count. Its truth is its mean over other draws of that many."""

    @cache
    def truth(width: int) -> float:
        with keyed("truth"):
            return float(np.mean([measure(torch.randn(COUNT, width)).value for _ in range(_DRAWS_FOR_A_MEAN)]))

    @wraps(measure)
    def case(latent: Tensor) -> Trial:
        return measure(latent), truth(latent.shape[1])

    return case


@_with_mean_as_truth
def neighbours(latent: Tensor) -> Estimate:
    scale = _spectrum(latent.shape[1]).sqrt()
    return cknna(_at_a_level(latent) * scale, latent * scale)


@_with_mean_as_truth
def frechet(latent: Tensor) -> Estimate:
    return frechet_distance(1.5 * _at_a_level(latent, 0.0) + 0.3, latent)


def kernel(latent: Tensor) -> Trial:
    """N(0.3, 1) against N(0, 1). The kernel's mean under each pair of them follows from the moments of x.y."""
    width = latent.shape[1]

    def mean_kernel(a: float, b: float) -> float:
        mean = a * b + 1
        variance = (a**2 + b**2 + 1) / width
        third_cumulant = 6 * a * b / width**2
        return mean**3 + 3 * mean * variance + third_cumulant

    truth = mean_kernel(0.3, 0.3) + mean_kernel(0, 0) - 2 * mean_kernel(0.3, 0)
    return kernel_distance(_at_a_level(latent, 0.0) + 0.3, latent), truth


@_with_mean_as_truth
def segmentation(latent: Tensor) -> Estimate:
    """200 images. Class k lies in one in k + 1 of them, with areas that vary tenfold. The width is the class count."""
    classes = min(latent.shape[1], 32)
    shared = latent[:200, :classes]
    union = shared.exp() * (latent[200:400, :classes].erf().abs() < 1 / torch.arange(1, classes + 1))
    return mean_iou(torch.stack([union * _at_a_level(shared).sigmoid(), union], 1))


CASES: list[Case] = [
    *(accuracy, seen_gap, csnr, icr_even, icr_falling),
    *(cka_even, cka_falling, swd_far, swd_near, own_mean, own_jackknife),
]
COSTLY_CASES: list[Case] = [neighbours, frechet, kernel, segmentation]


def _draws(width: int, trials: int) -> Iterator[Tensor]:
    torch.manual_seed(width)
    return (torch.randn(COUNT, width) for _ in range(trials))


def coverage(case: Case, width: int, trials: int) -> float:
    return float(
        np.mean([estimate.low <= truth <= estimate.high for estimate, truth in map(case, _draws(width, trials))])
    )


def false_shapes(case: Case, width: int, trials: int) -> float:
    """The share of curves that are said to rise, fall or peak, although the truth is the same at all levels."""
    count = 0
    for latent in _draws(width, trials):
        estimates = [case(latent)[0] for _ in range(LEVELS)]
        values = np.array([estimate.value for estimate in estimates])
        curve = describe_curve(
            values, np.stack([estimate.replicates for estimate in estimates]), 0.02 * np.abs(values).max()
        )
        count += curve.shape not in ("flat", "inconclusive")
    return count / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=[8, 64, 512])
    parser.add_argument("--trials", type=int, default=2000, help="for coverage; a fifth as many curves are drawn")
    parser.add_argument("--cases", nargs="+", default=[case.__name__ for case in CASES + COSTLY_CASES])
    options = parser.parse_args()
    print("| Case | Width | Coverage | False shapes |\n|---|---|---|---|")
    for width in options.widths:
        for case in CASES + COSTLY_CASES:
            if case.__name__ in options.cases:
                covered = coverage(case, width, options.trials)
                shaped = false_shapes(case, width, options.trials // 5)
                print(f"| {case.__name__} | {width} | {covered:.1%} | {shaped:.1%} |", flush=True)


if __name__ == "__main__":
    main()
