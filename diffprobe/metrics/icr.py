"""A label-free measure of feature quality: what views of one sample share against what they do not."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.encoders import Tap
from diffprobe.errors import InputError, require_count
from diffprobe.metrics.base import Cell, CellMetric, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.standardiser import Standardiser
from diffprobe.metrics.uncertainty import Estimate, from_influence
from diffprobe.runtime.extraction import ForwardPass
from diffprobe.workarounds.products import inner_products

RIDGE = 1e-3
_RESIDUALS_A_CHANNEL = 3.5
_FEWEST_SAMPLES = 8
_MOST_FEATURES = 8192


def views_needed(count: int, width: int, defining_views: int) -> int:
    """With too few residuals for the width, no estimator can invert their covariance without bias."""
    return max(defining_views, 1 + math.ceil(_RESIDUALS_A_CHANNEL * width / (count - 1)))


def icr(views: Tensor, defining_views: int | None = None, ridge: float = RIDGE) -> Estimate:
    """1 / (1 + mean generalised eigenvalue of (Cov s, Cov xi)), from features (V, N, D). Lower is better.

    s is a sample's mean over `defining_views` views and xi the rest. Further views only sharpen the estimate. The
    ridge, in units of each feature's variance, keeps dead and duplicated channels from dividing zero by zero.

    The sum of the eigenvalues is tr(Cov(xi)^-1 Cov(s)). The inverse of a sample covariance is too large, so each
    image is whitened by the other images' residuals, and the excess is read from its own residuals.
    """
    drawn, count, width = views.shape
    defining_views = defining_views or drawn
    residual_share = 1 - 1 / defining_views
    parts = _whitened(_mean_and_contrasts(views), ridge / residual_share)
    shared, within, leverage = _held_out_energies(parts)
    if not within.any():  # no view differs from another
        return from_influence(0.0 if shared.any() else 1.0, torch.zeros(count))
    shrinkage = float(leverage.mean() / within.mean())
    energy = shrinkage * (shared + (1 / defining_views - 1 / drawn) * within)
    own_influence = shrinkage * (shared - shared.mean() / within.mean() * within)
    influence = own_influence - math.sqrt(shrinkage) * _influence_on_others(parts, leverage)
    log_eigenvalue = math.log(float(energy.mean()) / (residual_share * width))
    return from_influence(log_eigenvalue, influence / energy.mean()).mapped(lambda log: 1 / (1 + np.exp(log)))


def _mean_and_contrasts(views: Tensor) -> Tensor:
    """(N, V, D): each sample's centred mean over the views, then V - 1 uncorrelated residuals of one view's size."""
    drawn, count, _ = views.shape
    rows = views.flatten(0, 1)
    x = Standardiser(rows)(rows).view(views.shape).transpose(0, 1)
    contrasts = torch.linalg.qr(x.new_ones(drawn, 1), mode="complete").Q.T[1:]
    residuals = contrasts @ (x - x[:, :1])  # equal views then give exactly zero
    return torch.cat([x.mean(1, keepdim=True) * math.sqrt(count / (count - 1)), residuals], 1)


def _whitened(parts: Tensor, ridge: float) -> Tensor:
    """In coordinates where the residuals' covariance, with its ridge, is the identity."""
    residuals = parts[:, 1:].flatten(0, 1)
    covariance = _second_moment(residuals).double()
    identity = torch.eye(len(covariance), device=parts.device)
    # The inverse acts as that of a smaller covariance would, so the ridge shrinks with it.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance + ridge * identity))
    shrinkage = 1 - float((inverse * covariance).sum()) / len(residuals)
    factor = torch.linalg.cholesky(covariance + shrinkage * ridge * identity)
    whitening = torch.linalg.solve_triangular(factor, identity.double(), upper=False)
    return inner_products(parts.flatten(0, 1), whitening.float()).view(parts.shape)


def _second_moment(rows: Tensor) -> Tensor:
    """(N, D) -> (D, D)."""
    columns = rows.T.contiguous()
    return inner_products(columns, columns) / len(rows)


def _held_out_energies(parts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each (N,): the squared norm of an image's mean and of its residuals, when whitened without that image by
    Woodbury's identity, and that of its residuals when whitened with it."""
    count, drawn, _ = parts.shape
    gram = (parts @ parts.mT).double()
    remaining = count * (drawn - 1) * torch.eye(drawn - 1, device=parts.device) - gram[:, 1:, 1:]
    held_out = (gram + gram[:, :, 1:] @ torch.linalg.solve(remaining, gram[:, 1:])).diagonal(dim1=1, dim2=2)
    return held_out[:, 0], held_out[:, 1:].mean(1), gram.diagonal(dim1=1, dim2=2)[:, 1:].mean(1)


def _influence_on_others(parts: Tensor, leverage: Tensor) -> Tensor:
    """(N,): how much an image's residuals lower the other images' energy, by entering the covariance.

    Only their direction counts. Their size, which the `leverage` measures, cancels against the shrinkage.
    """
    means = parts[:, 0]
    residuals = parts[:, 1:].flatten(0, 1)
    weighted = inner_products(residuals, _second_moment(means)).mul_(residuals)
    along_means = weighted.sum(1).view(len(parts), -1).mean(1).double()
    size = F.normalize(leverage - leverage.mean(), dim=0)
    return along_means - (along_means @ size) * size


@dataclass
class ICR(CellMetric):
    """ICR of augmented and noised training images. It needs neither labels nor the test split.

    Args:
        icr_size: Training images.
        icr_views: The views that define it. More are drawn if the images are few for the layer's width.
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
    revision = 2

    def __post_init__(self) -> None:
        require_count(icr_size=self.icr_size, icr_views=self.icr_views)
        if self.icr_views < 2:
            raise InputError(f"ICR needs two or more views, not {self.icr_views}")

    def check(self, context: MetricContext) -> None:
        super().check(context)
        if len(context.samples.unlabelled(self.icr_size)) < _FEWEST_SAMPLES:
            raise InputError(f"ICR needs {_FEWEST_SAMPLES} or more different training samples")

    def passes(self, context: MetricContext, cell: Cell) -> list[ForwardPass]:
        images = context.samples.unlabelled(self.icr_size)
        assert isinstance(cell.outlet, Tap)
        width = context.remember(("width", cell.outlet), partial(context.denoiser.feature_count, cell.outlet))
        if width > _MOST_FEATURES:
            raise InputError(
                f"ICR takes up to {_MOST_FEATURES:,} features, and {cell.outlet.layer} has {width:,}; pool them"
            )
        views = views_needed(len(images), width, self.icr_views)
        return [ForwardPass(images, cell.sigma, noisy=True, view=view) for view in range(views)]

    def score(self, context: MetricContext, *views: Tensor) -> Score:
        estimate = icr(torch.stack(views), self.icr_views)
        return Score(estimate, validation=estimate, chosen_on="training")
