"""The class-specific signal-to-noise ratio."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from diffprobe.cache_files import scratch_array
from diffprobe.datasets import Split
from diffprobe.metrics.base import CellMetric, ClosedForm, Score
from diffprobe.metrics.context import MetricContext
from diffprobe.metrics.uncertainty import Estimate
from diffprobe.randomness import keyed
from diffprobe.runtime.extraction import Extractor
from diffprobe.theory import Mixture

RANK = 5
_MOST_VALUES_A_CLASS = 2**28
_MOST_VALUES_AT_ONCE = 2**25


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
    posterior = posterior.double()
    energies = []
    for group in bases.split(max(1, _MOST_VALUES_AT_ONCE // bases[0].numel())):
        coordinates = posterior @ group.double().transpose(0, 1).flatten(1)
        energies.append(coordinates.square().unflatten(1, (len(group), -1)).sum(2))
    energy = torch.cat(energies, 1)
    is_own = F.one_hot(labels, len(bases)).bool()
    return (energy * is_own).sum(1), (energy * ~is_own).sum(1)


def csnr(posterior: Tensor, labels: Tensor, bases: Tensor) -> Estimate:
    """Equation 8, a ratio of means, with the shapes of `subspace_energies`."""
    from diffprobe.metrics.streaming import StreamingCSNR

    meter = StreamingCSNR(bases, sync_on_compute=False)
    size = max(1, min(1024, _MOST_VALUES_AT_ONCE // posterior[0].numel()))
    for estimates, classes in zip(posterior.split(size), labels.split(size), strict=True):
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
    """(classes, D, rank). All ranks build them together. Large ones lie on disk."""
    data = context.samples.data
    extractor = context.extractor
    if data.mixture:
        return data.mixture.bases
    # Encoding is costly, so a latent model's bases come from the probe's training samples alone.
    train = context.samples.train if extractor.encoder.is_latent else data.train
    extractor.encode_once(train)
    size = math.prod(extractor.encoder.encoded_shape)
    bases = torch.from_numpy(scratch_array((len(data.classes), size, RANK), np.float32))
    for labels in torch.arange(len(bases)).split(extractor.ranks.world):
        jobs = [partial(_basis_of, extractor, train, label) for label in labels.tolist()]
        bases[labels] = torch.stack(extractor.ranks.distribute(jobs))
    return bases


def _basis_of(extractor: Extractor, train: Split, label: int) -> Tensor:
    size = math.prod(extractor.encoder.encoded_shape)
    rows = (train.targets == label).nonzero()[: _MOST_VALUES_A_CLASS // size, 0]
    if not len(rows):
        return torch.zeros(size, RANK)
    return class_basis(extractor.encoded(train, rows).flatten(1)).cpu()
