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
_ROWS_FOR_THE_HESSIAN = 8192


@dataclass(frozen=True)
class _Point:
    """Weights `theta` (folds, classes, D), with the objective and its gradient there."""

    theta: Tensor
    objective: float
    gradient: Tensor


class Regression:
    """Minimises sum_n weights[f, n] cross_entropy_n + penalty |W_f|^2 / 2 for every fold f.

    `x` (N, D) has uncorrelated columns, which makes the Hessian nearly diagonal. Its last column is constant and
    unpenalised: the bias. `theta` is (folds, classes, D). The samples are taken in blocks, so the memory needed beside
    `x` does not grow with them.
    """

    def __init__(self, x: Tensor, labels: Tensor, weights: Tensor, theta: Tensor) -> None:
        self.x = x
        self.labels = labels.expand(len(weights), 1, -1)
        self.weights = weights[:, None]
        self.penalised = (torch.arange(x.shape[1], device=x.device) < x.shape[1] - 1).float()
        self.theta = theta
        size = max(_FEWEST_ROWS, _MOST_LOGITS[x.device.type] // theta.shape[:2].numel())
        self._blocks = [slice(start, start + size) for start in range(0, len(x), size)]

    def solve(self, penalty: float, tolerance: float, steps: int = 2000) -> None:
        """Continues from the present solution until a step promises less than `tolerance` a fold."""
        ridge = penalty * self.penalised
        point = self._evaluate(self.theta, ridge)
        history = History(self.theta, self._inverse_hessian(ridge))
        for _ in range(steps):
            direction = history.direction(point.gradient)
            slope = float(inner(point.gradient, direction))
            if -slope < 2 * tolerance * len(self.theta):
                return
            found = self._line_search(point, direction, slope, ridge)
            if found is None:
                return
            history.add(found.theta - point.theta, found.gradient - point.gradient)
            point = found
            self.theta = point.theta

    def mean_loss(self, masks: Tensor) -> float:
        """The cross-entropy on the samples that `masks` (folds, N) marks, each under its own fold's weights."""
        total = self.x.new_zeros((), dtype=torch.float64)
        for rows in self._blocks:
            losses, _ = self._predict(self.theta, rows)
            total += (losses[:, 0] * masks[:, rows]).sum(dtype=torch.float64)
        return float(total / masks.sum())

    def _line_search(self, start: _Point, direction: Tensor, slope: float, ridge: Tensor) -> _Point | None:
        """Backtracks until the objective falls enough, or until rounding would hide the fall."""
        length = 1.0
        while -slope * length > 1e-8:
            point = self._evaluate(start.theta.add(direction, alpha=length), ridge)
            if point.objective <= start.objective + 1e-4 * length * slope + 1e-8:
                return point
            # The minimum of the parabola through what is known.
            length *= max(0.1, -slope * length / (2 * (point.objective - start.objective - slope * length)))
        return None

    def _evaluate(self, theta: Tensor, ridge: Tensor) -> _Point:
        gradient = ridge * theta
        objective = (gradient * theta).sum(dtype=torch.float64) / 2
        for rows in self._blocks:
            weights = self.weights[..., rows]
            losses, probabilities = self._predict(theta, rows)
            objective += (losses * weights).sum(dtype=torch.float64)
            residual = probabilities.mul_(weights).scatter_add_(1, self.labels[..., rows], -weights)
            gradient += residual @ self.x[rows]
        return _Point(theta, float(objective), gradient)

    def _predict(self, theta: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """The losses (folds, 1, n) and the probabilities (folds, classes, n) of some samples.

        With the samples last, the softmax runs along whole vectors.
        """
        logits = inner_products(theta.flatten(0, 1), self.x[rows]).view(*theta.shape[:2], -1)
        shifted = logits.sub_(logits.amax(1, keepdim=True))
        own = shifted.gather(1, self.labels[..., rows])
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
