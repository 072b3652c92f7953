"""The class-specific signal-to-noise ratio."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.datasets import Split
from diffprobe.metrics.base import CellMetric, ClosedForm, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.uncertainty import Estimate
from diffprobe.randomness import keyed
from diffprobe.runtime.extraction import Extractor
from diffprobe.theory import Mixture

RANK = 5
_MOST_VALUES_A_CLASS = 2**28


def class_basis(samples: Tensor, rank: int = RANK) -> Tensor:
    """The top right singular vectors (D, rank) of one class's uncentred samples (N, D); zero beyond N."""
    if min(samples.shape) <= 256:
        vectors = torch.linalg.svd(samples, full_matrices=False).Vh.T
    else:
        with keyed("class basis"):
            _, _, vectors = torch.svd_lowrank(samples.cpu(), q=rank + 27, niter=4)
    return F.pad(vectors[:, :rank], (0, max(0, rank - vectors.shape[1])))


def subspace_energies(posterior: Tensor, labels: Tensor, bases: Tensor) -> tuple[Tensor, Tensor]:
    """The two sums of equation 8, each (N,): the squared norm within the own class's subspace, and within the others.

    For estimates (N, D) with classes (N,), and orthonormal bases (classes, D, rank).
    """
    columns = bases.double().transpose(0, 1).flatten(1)
    coordinates = posterior.double() @ columns
    energy = coordinates.square().unflatten(1, (len(bases), -1)).sum(2)
    is_own = F.one_hot(labels, len(bases)).bool()
    return (energy * is_own).sum(1), (energy * ~is_own).sum(1)


def csnr(posterior: Tensor, labels: Tensor, bases: Tensor) -> Estimate:
    """Equation 8, a ratio of means, with the shapes of `subspace_energies`."""
    from diffprobe.metrics.streaming import StreamingCSNR

    meter = StreamingCSNR(bases, sync_on_compute=False)
    for estimates, classes in zip(posterior.split(1024), labels.split(1024), strict=True):
        meter.update(estimates, classes)
    return meter.estimate()


class CSNR(CellMetric):
    """The CSNR of the posterior, in the true subspaces of MoLRG or else in those of each class's training samples."""

    name = "csnr"
    label = "CSNR"
    needs_labels = True
    reads = ("test",)
    reads_posterior = True

    def can_choose(self, context: MetricContext) -> bool:
        return False

    def prepare(self, context: MetricContext) -> None:
        self._bases(context)

    def score(self, context: MetricContext, posterior: Tensor) -> Score:
        return Score(csnr(posterior, context.samples.test.targets, self._bases(context)))

    def closed_form(self, mixture: Mixture, sigma: float, noisy: bool) -> ClosedForm | None:
        return None if noisy else ClosedForm("theorem1", mixture.theorem1(sigma))

    def _bases(self, context: MetricContext) -> Tensor:
        return context.remember("class bases", partial(_class_bases, context))


def _class_bases(context: MetricContext) -> Tensor:
    """(classes, D, rank). All ranks build them together."""
    data = context.samples.data
    extractor = context.extractor
    if data.mixture:
        return data.mixture.bases
    # Encoding is costly, so a latent model's bases come from the probe's training samples alone.
    train = context.samples.train if extractor.encoder.is_latent else data.train
    classes = [train.take(train.targets == label) for label in range(len(data.classes))]
    for members in classes:
        if len(members):
            extractor.encode_once(members)
    return torch.stack(extractor.ranks.distribute([partial(_basis_of, extractor, members) for members in classes]))


def _basis_of(extractor: Extractor, members: Split) -> Tensor:
    size = math.prod(extractor.encoder.encoded_shape)
    if not len(members):
        return torch.zeros(size, RANK)
    return class_basis(extractor.encoded(members, slice(_MOST_VALUES_A_CLASS // size)).flatten(1)).cpu()
