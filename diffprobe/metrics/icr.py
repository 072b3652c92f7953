"""A label-free measure of feature quality: what views of one sample share against what they do not."""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.errors import InputError, require_count
from diffprobe.metrics.base import Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.standardiser import Standardiser
from diffprobe.metrics.uncertainty import jackknife
from diffprobe.runtime.extraction import ForwardPass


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


@dataclass
class ICR(CellMetric):
    """ICR of augmented and noised training images. It needs neither labels nor the test split.

    Args:
        icr_size: Training images.
        icr_views: Views of each of them.
    """

    icr_size: int = 1000
    icr_views: int = 2

    name = "icr"
    label = "ICR (lower is better)"
    lower_is_better = True
    split = "train"
    needs_denoiser = True
    reads = ("train",)
    input = "noisy"

    def __post_init__(self) -> None:
        require_count(icr_size=self.icr_size, icr_views=self.icr_views)
        if self.icr_views < 2:
            raise InputError(f"ICR needs two or more views, not {self.icr_views}")

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        images = context.samples.unlabelled(self.icr_size)
        return [ForwardPass(images, cell.sigma, noisy=True, view=view) for view in range(self.icr_views)]

    def score(self, context: MetricContext, *views: Tensor) -> Score:
        stacked = torch.stack(views)
        estimate = jackknife(lambda rows: icr(stacked[:, rows]), stacked.shape[1])
        return Score(estimate, validation=estimate)
