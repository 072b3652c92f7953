"""The memory of L-BFGS."""

from collections.abc import Callable

import torch
from torch import Tensor

_MOST_STEPS = 24
_STEPS_KEPT = 16


class History:
    """The latest steps, and the changes of the gradient along them. `like` has the shape of the unknowns.

    The two loops of the usual recursion are two triangular systems (Byrd et al., 1994). In that form a direction
    takes a dozen operations however long the history is, and none of them waits for a GPU.
    """

    def __init__(self, like: Tensor, inverse_hessian: Callable[[Tensor], Tensor]) -> None:
        self._inverse_hessian = inverse_hessian
        self._steps = like.new_empty(_MOST_STEPS, like.numel())
        self._changes = like.new_empty(_MOST_STEPS, like.numel())
        self._products = like.new_zeros(_MOST_STEPS, _MOST_STEPS)  # step i times change j, for i <= j
        self._scale = like.new_ones(())
        self._count = 0

    def add(self, step: Tensor, change: Tensor) -> None:
        curvature = inner(step, change)
        if curvature <= 0:
            return
        if self._count == _MOST_STEPS:
            self._forget_oldest()
        last = self._count
        self._count += 1
        self._steps[last] = step.flatten()
        self._changes[last] = change.flatten()
        self._products[: self._count, last] = self._steps[: self._count] @ self._changes[last]
        self._scale = curvature / inner(change, self._inverse_hessian(change))

    def _forget_oldest(self) -> None:
        kept = _STEPS_KEPT
        self._steps[:kept] = self._steps[-kept:].clone()
        self._changes[:kept] = self._changes[-kept:].clone()
        self._products[:kept, :kept] = self._products[-kept:, -kept:].clone()
        self._count = kept

    def direction(self, gradient: Tensor) -> Tensor:
        """Minus the gradient, times the inverse Hessian as the history corrects it."""
        descent = -gradient
        if not self._count:
            return self._inverse_hessian(descent)
        steps = self._steps[: self._count]
        changes = self._changes[: self._count]
        products = self._products[: self._count, : self._count]

        alpha = _solved(products, steps @ descent.flatten(), upper=True)
        unexplained = descent - (alpha @ changes).view_as(descent)
        direction = self._inverse_hessian(unexplained).mul_(self._scale)
        delta = _solved(products.T, products.diagonal() * alpha - changes @ direction.flatten(), upper=False)
        return direction.add_((delta @ steps).view_as(descent))


def inner(a: Tensor, b: Tensor) -> Tensor:
    return a.flatten() @ b.flatten()


def _solved(triangle: Tensor, vector: Tensor, upper: bool) -> Tensor:
    return torch.linalg.solve_triangular(triangle, vector[:, None], upper=upper)[:, 0]
