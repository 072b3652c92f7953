"""CKNNA as it is defined. The tests and the benchmark compare with it."""

import math

import torch
from torch import Tensor, nn


def dense_cknna(a: Tensor, b: Tensor, literal: bool = True, neighbours: int = 10) -> float:
    """Every kernel is an N x N matrix. If not `literal`, the one product of two of them is found from their sums."""
    count = len(a)

    def kernel_and_neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
        limit = x.abs().quantile(0.95, dim=1).mean()
        x = nn.functional.normalize(x.clamp(-limit, limit))
        kernel = x @ x.T
        nearest = kernel.clone().fill_diagonal_(-math.inf).topk(neighbours).indices
        return kernel, torch.zeros_like(kernel).scatter_(1, nearest, 1)

    def hsic(first: Tensor, second: Tensor) -> float:
        products = (first @ second).sum() if literal else first.sum(0) @ second.sum(1)
        total = (first * second.T).sum() + first.sum() * second.sum() / ((count - 1) * (count - 2))
        return float(total - 2 * products / (count - 2)) / (count * (count - 3))

    k, near_a = kernel_and_neighbours(a)
    m, near_b = kernel_and_neighbours(b)
    across = hsic(k * near_a * near_b, m * near_a * near_b)
    return across / (math.sqrt(hsic(k * near_a, k * near_a) * hsic(m * near_b, m * near_b)) + 1e-6)
