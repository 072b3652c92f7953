"""Multinomial logistic regression by preconditioned L-BFGS, for several folds at once.

scikit-learn's solver reaches the same optimum, more slowly; `make bench` compares the two.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.workarounds.products import inner_products


@dataclass(frozen=True)
class _Point:
    """Weights `theta` (folds, classes, D), with their `logits` and `probabilities` (folds, classes, N)."""

    theta: Tensor
    logits: Tensor
    probabilities: Tensor
    objective: float


@dataclass(frozen=True)
class _Correction:
    """One remembered step of L-BFGS, the change of the gradient along it, and their inner product."""

    step: Tensor
    gradient_change: Tensor
    curvature: float


class Regression:
    """Minimises sum_n weights[f, n] cross_entropy_n + penalty |W_f|^2 / 2 for every fold f.

    `x` (N, D) has uncorrelated columns, which makes the Hessian nearly diagonal. Its last column is constant and
    unpenalised: the bias. `theta` is (folds, classes, D).
    """

    def __init__(self, x: Tensor, labels: Tensor, weights: Tensor, theta: Tensor) -> None:
        self.x = x
        self.labels = labels.expand(len(weights), 1, -1)
        self.weights = weights[:, None]
        self.penalised = (torch.arange(x.shape[1], device=x.device) < x.shape[1] - 1).float()
        self.theta = theta
        self.logits = self._times_x(theta)

    def solve(self, penalty: float, tolerance: float, steps: int = 2000) -> None:
        """Continues from the present solution until a step promises less than `tolerance` a fold."""
        ridge = penalty * self.penalised
        point = self._evaluate(self.theta, self.logits, ridge)
        inverse_hessian = self._inverse_hessian(point.probabilities, ridge)
        gradient = self._gradient(point, ridge)
        history: deque[_Correction] = deque(maxlen=20)
        for _ in range(steps):
            direction = _search_direction(gradient, history, inverse_hessian)
            slope = _dot(gradient, direction)
            if -slope < 2 * tolerance * len(self.theta):
                return
            found = self._line_search(point, direction, slope, ridge)
            if found is None:
                return
            point, length = found
            self.theta = point.theta
            self.logits = point.logits

            previous_gradient = gradient
            gradient = self._gradient(point, ridge)
            step = length * direction
            gradient_change = gradient - previous_gradient
            curvature = _dot(step, gradient_change)
            if curvature > 0:
                history.append(_Correction(step, gradient_change, curvature))

    def _line_search(
        self, start: _Point, direction: Tensor, slope: float, ridge: Tensor
    ) -> tuple[_Point, float] | None:
        """Backtracks until the objective falls enough. Returns the point and the step's length, if there is one."""
        logit_direction = self._times_x(direction)
        length = 1.0
        while True:
            theta = start.theta.add(direction, alpha=length)
            point = self._evaluate(theta, start.logits.add(logit_direction, alpha=length), ridge)
            if point.objective <= start.objective + 1e-4 * length * slope + 1e-8:
                return point, length
            if length < 1e-6:
                return None
            # The minimum of the parabola through what is known.
            length *= max(0.1, -slope * length / (2 * (point.objective - start.objective - slope * length)))

    def _times_x(self, theta: Tensor) -> Tensor:
        """(folds, classes, N): with samples last, the softmax runs along whole vectors."""
        return inner_products(theta.flatten(0, 1), self.x).view(*theta.shape[:2], -1)

    def _evaluate(self, theta: Tensor, logits: Tensor, ridge: Tensor) -> _Point:
        shifted = logits - logits.amax(1, keepdim=True)
        own = shifted.gather(1, self.labels)
        exponentials = shifted.clamp_(min=-60).exp_()  # denormal numbers would be slow
        total = exponentials.sum(1, keepdim=True)
        fit = ((total.log() - own) * self.weights).sum(dtype=torch.float64)
        penalty = (ridge * theta.square()).sum(dtype=torch.float64) / 2
        return _Point(theta, logits, exponentials.div_(total), float(fit + penalty))

    def _gradient(self, point: _Point, ridge: Tensor) -> Tensor:
        """Overwrites the point's probabilities."""
        residual = point.probabilities.mul_(self.weights).scatter_add_(1, self.labels, -self.weights)
        return (residual @ self.x).addcmul_(ridge, point.theta)

    def _inverse_hessian(self, probabilities: Tensor, ridge: Tensor) -> Callable[[Tensor], Tensor]:
        """An approximation in which each class is diagonal about the centre of the samples it is unsure of."""
        rows = slice(None, None, max(1, len(self.x) // 8192))
        x = self.x[rows]
        p = probabilities[..., rows].mean(0)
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


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.view(-1) @ b.view(-1))


def _search_direction(
    gradient: Tensor, history: deque[_Correction], inverse_hessian: Callable[[Tensor], Tensor]
) -> Tensor:
    """The two-loop recursion of L-BFGS, from an approximate inverse Hessian."""
    direction = -gradient
    alphas = []
    for correction in reversed(history):
        alpha = _dot(correction.step, direction) / correction.curvature
        direction.sub_(correction.gradient_change, alpha=alpha)
        alphas.append(alpha)
    direction = inverse_hessian(direction)
    if history:
        last = history[-1]
        direction.mul_(last.curvature / _dot(last.gradient_change, inverse_hessian(last.gradient_change)))
    for correction, alpha in zip(history, reversed(alphas), strict=True):
        beta = _dot(correction.gradient_change, direction) / correction.curvature
        direction.add_(correction.step, alpha=alpha - beta)
    return direction
