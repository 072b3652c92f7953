"""Classifiers on frozen features. Each sees the training split only. Copies, marked by `groups`, share a fold."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from diffprobe.datasets.subsets import FOLDS, held_out
from diffprobe.metrics.decorrelation import decorrelated
from diffprobe.metrics.logistic import Regression
from diffprobe.metrics.neighbours import most_similar
from diffprobe.metrics.standardiser import Standardiser
from diffprobe.randomness import keyed, stream
from diffprobe.transfer import sent

C_GRID = [4.0**power for power in range(-6, 6)]
CROSS_VALIDATED_UP_TO = 5000


@dataclass(frozen=True)
class Linear:
    """Logits are `weight` (classes, D) times the features less their `centre` (D,), plus `bias` (classes,)."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return F.linear(features - self.centre, self.weight, self.bias)

    def to(self, device: torch.device) -> "Linear":
        return Linear(sent(self.centre, device), sent(self.weight, device), sent(self.bias, device))


@dataclass(frozen=True)
class Classifier:
    """`logits` maps (M, D) to (M, classes). `c` is the inverse strength of its penalty, if it has one.

    A `linear` one can also be had as its tensors.
    """

    logits: Callable[[Tensor], Tensor]
    c: float | None = None
    linear: Linear | None = None

    def __call__(self, features: Tensor) -> Tensor:
        return self.logits(features)


@dataclass(frozen=True)
class _Choice:
    """A penalty, and each fold's weights `theta` under it."""

    penalty: float
    theta: Tensor


def linear_probe(
    x: Tensor,
    labels: Tensor,
    classes: int,
    seed: int = 0,
    c: float | None = None,
    groups: Tensor | None = None,
    stratified: bool = True,
) -> Classifier:
    """Logistic regression on standardised x (N, D). `c` is scikit-learn's C; by default it is searched.

    The search weakens the penalty until the held-out log-loss stops falling, then refits on all rows. Its folds
    cannot be `stratified` if a group holds several classes, as an image's pixels do.
    """
    standardise = Standardiser(x)
    rotated, coordinates = decorrelated(x, standardise)
    strata = labels if stratified else torch.zeros_like(labels)
    masks = held_out(strata, seed, FOLDS if len(x) <= CROSS_VALIDATED_UP_TO else 1, groups)
    choice = _choose_penalty(rotated, labels, classes, masks, [c] if c else C_GRID)

    equal_weights = x.new_full((1, len(x)), 1 / len(x))
    final = Regression(rotated, labels, equal_weights, choice.theta.mean(0, keepdim=True))
    final.solve(choice.penalty, tolerance=2e-8)
    weight = coordinates.as_weights(final.theta[0, :, :-1])
    bias = final.theta[0, :, -1]

    def logits(features: Tensor) -> Tensor:
        return F.linear(standardise(features), weight, bias)

    return Classifier(logits, 1 / (len(x) * choice.penalty), Linear(standardise.mean, weight * standardise.scale, bias))


def _choose_penalty(x: Tensor, labels: Tensor, classes: int, masks: Tensor, grid: list[float]) -> _Choice:
    """`masks` (folds, N) marks what each fold holds out. With nothing held out, C is 1 unless it was given."""
    count, width = x.shape
    fallback_c = grid[0] if len(grid) == 1 else 1
    best = _Choice(1 / (count * fallback_c), x.new_zeros(max(len(masks), 1), classes, width))
    if not len(masks):
        return best
    held = [mask.nonzero()[:, 0] for mask in masks]
    search = Regression(x, labels, ~masks / (~masks).sum(1, keepdim=True), best.theta)
    lowest_loss = math.inf
    for c in grid:
        penalty = 1 / (count * c)
        search.solve(penalty, tolerance=1e-4)
        loss = search.held_out_loss(held)
        gain = lowest_loss - loss
        if gain > 0:
            lowest_loss = loss
            best = _Choice(penalty, search.theta)
        # A strong penalty gains little at first, so a small gain ends the search only once the penalty is weak.
        least_gain = 2e-4 if penalty < 2e-3 else -2e-3
        if gain < least_gain:
            break
    return best


def knn_probe(x: Tensor, labels: Tensor, classes: int, neighbours: int = 20) -> Classifier:
    """A vote among the nearest by cosine on standardised features."""
    standardise = Standardiser(x)
    bank = torch.empty_like(x)
    for rows, into in zip(x.split(4096), bank.split(4096), strict=True):
        F.normalize(standardise(rows), out=into)
    neighbours = max(1, min(neighbours, len(x) // classes, len(x) - 1))

    def votes(queries: Tensor) -> Tensor:
        parts = []
        for some in queries.split(512):
            nearness, nearest = most_similar(F.normalize(standardise(some)), bank, neighbours)
            ballots = 1 + nearness / (4 * neighbours)  # nearness only breaks ties
            parts.append(x.new_zeros(len(some), classes).scatter_add_(1, labels[nearest], ballots))
        return torch.cat(parts)

    return Classifier(votes)


def mlp_probe(
    x: Tensor, labels: Tensor, classes: int, seed: int = 0, width: int = 256, groups: Tensor | None = None
) -> Classifier:
    """A two-layer ReLU network on x (N, D), stopped on a held-out fifth. x may lie on another device."""
    device = labels.device
    standardise = Standardiser(x).to(device)
    is_held = held_out(labels, seed, 1, groups).any(0).cpu()
    held = is_held.nonzero()[:, 0]
    kept = (~is_held).nonzero()[:, 0]
    with keyed(seed, "posterior probe"):
        network = nn.Sequential(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, classes)).to(device)
    rate = min(3e-3, 0.02 / math.sqrt(x.shape[1]))
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)

    def predict(samples: Tensor) -> Tensor:
        return network(standardise(sent(samples, device)))

    @torch.enable_grad()
    def train_epoch(epoch: int) -> None:
        for rows in kept[torch.randperm(len(kept), generator=stream(seed, epoch))].split(128):
            F.cross_entropy(predict(x.index_select(0, sent(rows, x.device))), labels[sent(rows, device)]).backward()
            optimiser.step()
            optimiser.zero_grad()

    @torch.no_grad()
    def held_logits() -> Tensor:
        return torch.cat([predict(x[rows]) for rows in held.split(1024)])

    @torch.no_grad()
    def logits(samples: Tensor) -> Tensor:
        return torch.cat([predict(part) for part in samples.split(1024)])

    def held_out_hits(epoch: int) -> int:
        """With nothing held out, each epoch counts as better than the one before."""
        return int((held_logits().argmax(1) == labels[held]).sum()) if len(held) else epoch

    _train_until_no_gain(network, train_epoch, held_out_hits, patience=max(3, min(20, 20000 // len(kept))))
    return Classifier(logits)


def _train_until_no_gain(
    network: nn.Module, train_epoch: Callable[[int], None], score: Callable[[int], int], patience: int
) -> None:
    """Trains for up to 100 epochs, and leaves the network with the weights of its best one."""
    best_score = -1
    best_epoch = 0
    best_weights = network.state_dict()
    for epoch in range(100):
        train_epoch(epoch)
        reached = score(epoch)
        if reached > best_score:
            best_score = reached
            best_epoch = epoch
            best_weights = copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= patience:
            break
    network.load_state_dict(best_weights)
