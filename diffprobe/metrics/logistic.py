"""Multinomial logistic regression by preconditioned L-BFGS, for several folds at once.

scikit-learn's solver reaches the same optimum, more slowly; `make bench` compares the two.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.metrics.lbfgs import History, inner
from diffprobe.workarounds.products import inner_products

_MOST_LOGITS = {"cpu": 2**20, "cuda": 2**26}
_FEWEST_ROWS = 2048
_ROWS_FOR_THE_HESSIAN = 4096


@dataclass(frozen=True)
class _Point:
    """Weights `theta` (folds, classes, D), with the mean cross-entropy there and its gradient."""

    theta: Tensor
    fit: Tensor
    fit_gradient: Tensor

    def objective(self, ridge: Tensor) -> float:
        return float(self.fit + (ridge * self.theta.square()).sum(dtype=torch.float64) / 2)

    def gradient(self, ridge: Tensor) -> Tensor:
        return torch.addcmul(self.fit_gradient, ridge, self.theta)


class Regression:
    """Minimises sum_n weights[f, n] cross_entropy_n + penalty |W_f|^2 / 2 for every fold f.

    `x` (N, D) has uncorrelated columns, which makes the Hessian nearly diagonal. Its last column is constant and
    unpenalised: the bias. `theta` is (folds, classes, D). The samples are taken in blocks, so the memory needed beside
    `x` does not grow with them.
    """

    def __init__(self, x: Tensor, labels: Tensor, weights: Tensor, theta: Tensor) -> None:
        self.x = x
        self.labels = labels
        self.weights = weights[:, None]
        self.penalised = (torch.arange(x.shape[1], device=x.device) < x.shape[1] - 1).float()
        self._block = max(_FEWEST_ROWS, _MOST_LOGITS[x.device.type] // theta.shape[:2].numel())
        self._point = self._evaluate(theta)

    @property
    def theta(self) -> Tensor:
        return self._point.theta

    def solve(self, penalty: float, tolerance: float, steps: int = 2000) -> None:
        """Continues from the present solution until a step promises less than `tolerance` a fold."""
        ridge = penalty * self.penalised
        history = History(self.theta, self._inverse_hessian(ridge))
        gradient = self._point.gradient(ridge)
        for _ in range(steps):
            direction = history.direction(gradient)
            slope = float(inner(gradient, direction))
            if -slope < 2 * tolerance * len(self.theta):
                return
            found = self._line_search(direction, slope, ridge)
            if found is None:
                return
            previous_gradient = gradient
            gradient = found.gradient(ridge)
            history.add(found.theta - self.theta, gradient - previous_gradient)
            self._point = found

    def held_out_loss(self, held: list[Tensor]) -> float:
        """The mean cross-entropy of the rows that each fold holds out, under that fold's weights."""
        total = self.x.new_zeros((), dtype=torch.float64)
        for theta, rows in zip(self.theta, held, strict=True):
            for some in rows.split(self._block):
                losses, _ = self._predict(theta[None], some)
                total += losses.sum(dtype=torch.float64)
        return float(total) / sum(map(len, held))

    def _line_search(self, direction: Tensor, slope: float, ridge: Tensor) -> _Point | None:
        """Backtracks until the objective falls enough, or until rounding would hide the fall."""
        start = self._point.objective(ridge)
        length = 1.0
        while -slope * length > 1e-8:
            point = self._evaluate(self.theta.add(direction, alpha=length))
            rise = point.objective(ridge) - start
            if rise <= 1e-4 * length * slope + 1e-8:
                return point
            # The minimum of the parabola through what is known.
            length *= max(0.1, -slope * length / (2 * (rise - slope * length)))
        return None

    def _evaluate(self, theta: Tensor) -> _Point:
        fit = theta.new_zeros((), dtype=torch.float64)
        gradient = torch.zeros_like(theta)
        for start in range(0, len(self.x), self._block):
            rows = slice(start, start + self._block)
            weights = self.weights[..., rows]
            losses, probabilities = self._predict(theta, rows)
            fit += (losses * weights).sum(dtype=torch.float64)
            residual = probabilities.mul_(weights).scatter_add_(1, self._labels(rows, len(theta)), -weights)
            gradient += residual @ self.x[rows]
        return _Point(theta, fit, gradient)

    def _labels(self, rows: Tensor | slice, folds: int) -> Tensor:
        return self.labels[rows].expand(folds, 1, -1)

    def _predict(self, theta: Tensor, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The losses (folds, 1, n) and the probabilities (folds, classes, n) of some samples.

        With the samples last, the softmax runs along whole vectors.
        """
        logits = inner_products(theta.flatten(0, 1), self.x[rows]).view(*theta.shape[:2], -1)
        shifted = logits.sub_(logits.amax(1, keepdim=True))
        own = shifted.gather(1, self._labels(rows, len(theta)))
        exponentials = shifted.clamp_(min=-60).exp_()  # denormal numbers would be slow
        total = exponentials.sum(1, keepdim=True)
        return total.log() - own, exponentials.div_(total)

    def _inverse_hessian(self, ridge: Tensor) -> Callable[[Tensor], Tensor]:
        """An approximation in which each class is diagonal about the centre of the samples it is unsure of."""
        rows = slice(None, None, max(1, len(self.x) // _ROWS_FOR_THE_HESSIAN))
        x = self.x[rows]
        _, probabilities = self._predict(self.theta, rows)
        p = probabilities.mean(0)
        doubt = p * (1 - p)
        doubt = (doubt + 0.003 * doubt.mean() + 1e-9) / len(x)  # the floor keeps a settled class's steps bounded
        mass = doubt.sum(1, keepdim=True)
        centre = doubt @ x / mass * self.penalised
        diagonal = (doubt @ x.square() - mass * centre.square()).clamp_(min=0) + ridge

        def apply(gradient: Tensor) -> Tensor:
            step = torch.addcmul(gradient, centre, gradient[..., -1:], value=-1).div_(diagonal)
            step[..., -1] -= (step * centre).sum(-1)
            return step

        return apply
