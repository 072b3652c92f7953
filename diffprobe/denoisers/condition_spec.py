"""Which conditions a denoiser accepts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffprobe.errors import InputError


@dataclass(frozen=True)
class ConditionSpec:
    """What is known about a model's condition. It is only checked here, and reaches the network unchanged.

    Attributes:
        classes: The number of classes, if the condition is a class. The index `classes` is then the null class.
        axes: The number of axes of one sample's condition: 0 for a class, 2 for the tokens of a prompt.
    """

    classes: int | None = None
    axes: int | None = None

    def for_batch(self, condition: int | Tensor, count: int) -> Tensor:
        """One class, or a tensor (1, ...) or (count, ...), as a tensor (count, ...)."""
        if isinstance(condition, str):
            raise InputError(
                f"a condition is a class index or a tensor, not the text {condition!r}; for that, see load's prompt"
            )
        batch = torch.atleast_1d(torch.as_tensor(condition))
        if len(batch) not in (1, count):
            raise InputError(f"the condition has shape {tuple(batch.shape)}; its first axis must be 1 or {count}")
        if self.axes is not None and batch.ndim != 1 + self.axes:
            raise InputError(f"the model's condition has {1 + self.axes} axes with the batch's, not {batch.ndim}")
        if self.classes is not None:
            self._check_classes(batch, self.classes)
        return batch.expand(count, *batch.shape[1:])

    @staticmethod
    def _check_classes(batch: Tensor, classes: int) -> None:
        if batch.is_floating_point():
            raise InputError("the model's condition is a class, so it must be a whole number")
        outside = batch[(batch < 0) | (batch > classes)]
        if len(outside):
            raise InputError(f"the model has the classes 0 to {classes - 1}, but the condition is {int(outside[0])}")
