"""What a network is told about each sample while it trains."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from diffprobe.denoisers.network import condition_classes
from diffprobe.errors import InputError


class Conditioning:
    """Nothing: the network is unconditional."""

    def for_training(self, labels: Tensor) -> Tensor | None:
        """The condition (B, ...) of a training batch. It may draw from the global generator."""
        return None

    def for_held_out(self, labels: Tensor) -> Tensor | None:
        return None


@dataclass(frozen=True)
class ClassConditioning(Conditioning):
    """Each sample's class. A share `dropout` gets the null class, whose index is `classes`.

    So do held-out samples, and those with no label.
    """

    classes: int
    dropout: float

    def for_training(self, labels: Tensor) -> Tensor:
        is_dropped = torch.rand(len(labels), device=labels.device) < self.dropout
        return labels.masked_fill(is_dropped | (labels < 0), self.classes)

    def for_held_out(self, labels: Tensor) -> Tensor:
        return torch.full_like(labels, self.classes)


def conditioning_of(network: nn.Module, training_labels: Tensor, label_dropout: float) -> Conditioning:
    classes = condition_classes(network)
    if not classes:
        return Conditioning()
    if training_labels.max() < 0:
        raise InputError("the network is conditioned on classes, and the training data have no labels")
    present = int(training_labels.max()) + 1
    if present != classes:
        raise InputError(f"the network has {classes} classes, and the training data {present}")
    return ClassConditioning(classes, label_dropout)
