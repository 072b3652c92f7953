"""Multinomial logistic regression by preconditioned L-BFGS, for several folds at once."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from diffprobe.metrics.linalg import inner_products


class Regression:
    """Minimises sum_n weights[f, n] cross_entropy_n + penalty |W_f|^2 / 2 for every fold f.

    `x` (N, D) has uncorrelated columns, which makes the Hessian nearly diagonal. Its last column is constant and
    unpenalised: the bias. `theta` is (folds, classes, D).
    """

    def __init__(self, x: Tensor, labels: Tensor, weights: Tensor, theta: Tensor) -> None:
        self.x, self.weights, self.theta = x, weights[:, None], theta
        self.labels = labels.expand(len(weights), 1, -1)
        self.penalised = (torch.arange(x.shape[1], device=x.device) < x.shape[1] - 1).float()
        self.logits = self._times_x(theta)

    def _times_x(self, theta: Tensor) -> Tensor:
        """(folds, classes, N): with samples last, the softmax runs along whole vectors."""
        return inner_products(theta.flatten(0, 1), self.x).view(*theta.shape[:2], -1)

    def _objective(self, logits: Tensor, theta: Tensor, ridge: Tensor) -> tuple[float, Tensor]:
        """The objective summed over folds, and the class probabilities."""
        shifted = logits - logits.amax(1, keepdim=True)
        own = shifted.gather(1, self.labels)
        total = shifted.clamp_(min=-60).exp_().sum(1, keepdim=True)  # denormal numbers would be slow
        fit = ((total.log() - own) * self.weights).sum(dtype=torch.float64)
        return float(fit + (ridge * theta.square()).sum(dtype=torch.float64) / 2), shifted.div_(total)

    def _gradient(self, probabilities: Tensor, ridge: Tensor) -> Tensor:
        residual = probabilities.mul_(self.weights).scatter_add_(1, self.labels, -self.weights)
        return (residual @ self.x).addcmul_(ridge, self.theta)

    def _inverse_hessian(self, probabilities: Tensor, ridge: Tensor) -> Callable[[Tensor], Tensor]:
        """An approximation in which each class is diagonal about the centre of the samples it is unsure of."""
        rows = slice(None, None, max(1, len(self.x) // 8192))
        x, p = self.x[rows], probabilities[..., rows].mean(0)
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

    def solve(self, penalty: float, tolerance: float, steps: int = 2000) -> None:
        """Continues from the present solution until a step promises less than `tolerance` a fold."""
        ridge = penalty * self.penalised
        value, probabilities = self._objective(self.logits, self.theta, ridge)
        inverse = self._inverse_hessian(probabilities, ridge)
        gradient = self._gradient(probabilities, ridge)
        history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=20)
        for _ in range(steps):
            direction = _direction(gradient, history, inverse)
            slope = _dot(gradient, direction)
            if -slope < 2 * tolerance * len(self.theta):
                return
            change, length = self._times_x(direction), 1.0
            while True:
                logits, theta = self.logits.add(change, alpha=length), self.theta.add(direction, alpha=length)
                reached, probabilities = self._objective(logits, theta, ridge)
                if reached <= value + 1e-4 * length * slope + 1e-8:
                    break
                if length < 1e-6:
                    return
                length *= max(0.1, -slope * length / (2 * (reached - value - slope * length)))
            self.logits, self.theta, value = logits, theta, reached
            previous, gradient = gradient, self._gradient(probabilities, ridge)
            step, turn = length * direction, gradient - previous
            if (curvature := _dot(step, turn)) > 0:
                history.append((step, turn, curvature))


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.view(-1) @ b.view(-1))


def _direction(
    gradient: Tensor, history: deque[tuple[Tensor, Tensor, float]], inverse: Callable[[Tensor], Tensor]
) -> Tensor:
    """The two-loop recursion, from the approximate `inverse` Hessian."""
    direction, shares = -gradient, []
    for step, turn, curvature in reversed(history):
        shares.append(_dot(step, direction) / curvature)
        direction.sub_(turn, alpha=shares[-1])
    direction = inverse(direction)
    if history:
        _, turn, curvature = history[-1]
        direction.mul_(curvature / _dot(turn, inverse(turn)))
    for step, turn, curvature in history:
        direction.add_(step, alpha=shares.pop() - _dot(turn, direction) / curvature)
    return direction
