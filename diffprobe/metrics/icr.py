"""A label-free measure of feature quality: what views of one sample share against what they do not."""

import torch
from torch import Tensor

from diffprobe.metrics.linalg import Standardiser


def icr(views: Tensor, ridge: float = 1e-3) -> float:
    """1 / (1 + mean generalised eigenvalue of (Cov s, Cov xi)) for features (V, N, D). Lower is better.

    s is each sample's mean over views and xi the rest. The ridge, in units of each feature's variance, keeps
    dead and duplicated channels from dividing zero by zero.
    """
    rows = views.flatten(0, 1)
    x = Standardiser(rows)(rows).view(views.shape).double()
    shared = x.mean(0)
    residual = (x - shared).flatten(0, 1)
    within = residual.T @ residual / len(residual) + ridge * torch.eye(x.shape[2], device=x.device)
    between = shared.T @ shared / len(shared)
    return float(1 / (1 + torch.linalg.solve(within, between).diagonal().mean()))
